"""Sets Kubernetes' defaults for the Namespace kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj


def _set_namespace_defaults(namespace: Obj) -> None:
    meta = namespace["metadata"]
    if "name" in meta:
        meta.setdefault("labels", {})["kubernetes.io/metadata.name"] = meta["name"]


DEFAULTS = {
    "api.core.v1.Namespace": _set_namespace_defaults,
    "api.core.v1.NamespaceStatus": default_fields(phase="Active"),
}
