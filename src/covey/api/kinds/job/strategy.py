"""What the API server itself sets on Job objects when they are written."""

from covey.api.kinds.loader import Strategy
from covey.api.objects import Obj, dig, labels_of, name_of, uid_of, with_metadata


def generated_labels(job: Obj) -> dict[str, str]:
    own = {"controller-uid": job["metadata"].get("uid", ""), "job-name": name_of(job)}
    return own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}


def _with_generated_selector(job: Obj) -> Obj:
    """Adds the selector and labels that tie pods to this Job, as upstream's generateSelector does."""
    spec = job.get("spec", {})
    if spec.get("manualSelector"):
        return job
    template, selector = spec.get("template", {}), spec.get("selector", {})
    labels = generated_labels(job) | dig(template, "metadata", "labels", default={})
    wanted = {"batch.kubernetes.io/controller-uid": uid_of(job), **selector.get("matchLabels", {})}
    template = {**template, "metadata": {**template.get("metadata", {}), "labels": labels}}
    if not labels_of(job):
        job = with_metadata(job, labels=labels)  # an unlabelled Job takes its template's labels
    return {**job, "spec": {**spec, "selector": {**selector, "matchLabels": wanted}, "template": template}}


STRATEGY = Strategy(prepare_for_create=_with_generated_selector)
