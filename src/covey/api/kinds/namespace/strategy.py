"""What the API server itself sets on Namespace objects when they are written."""

from covey.api.kinds.loader import Strategy
from covey.api.objects import Obj, dig, labels_of, name_of, with_metadata


def with_spec_finalizers(namespace: Obj, source: Obj) -> Obj:
    finalizers = dig(source, "spec", "finalizers")
    return {**namespace, "spec": {"finalizers": finalizers} if finalizers else {}}


def _with_name_label(namespace: Obj) -> Obj:
    labels = {**labels_of(namespace), "kubernetes.io/metadata.name": name_of(namespace)}
    return with_metadata(namespace, labels=labels)


def _prepare_namespace(namespace: Obj) -> Obj:
    finalizers = [*dig(namespace, "spec", "finalizers", default=()), "kubernetes"]
    return _with_name_label({**namespace, "spec": {"finalizers": list(dict.fromkeys(finalizers))}})


def _keep_finalizers(new: Obj, old: Obj) -> Obj:
    """Only the `finalize` subresource changes `spec.finalizers`."""
    return _with_name_label(with_spec_finalizers(new, old))


STRATEGY = Strategy(
    initial_status={"phase": "Active"},
    prepare_for_create=_prepare_namespace,
    prepare_for_update=_keep_finalizers,
)
