"""Runs the built-in mutating admission plugins in order."""

from covey.api.objects import Obj
from covey.api.resources import PODS, Resource
from covey.apiserver.admission.default_toleration_seconds import add_default_tolerations
from covey.apiserver.admission.match_label_keys import merge_label_keys
from covey.apiserver.admission.service_account import apply_service_account


def admit(resource: Resource, obj: Obj, *, creating: bool, account: Obj | None = None) -> None:
    """Changes a freshly decoded object in place. `account` is the ServiceAccount of a new pod."""
    if resource != PODS:
        return
    add_default_tolerations(obj)
    if creating:
        _set_default_priority(obj)
        apply_service_account(obj, account)
        merge_label_keys(obj)


def _set_default_priority(pod: Obj) -> None:
    """Does what the Priority plugin does for a pod without a PriorityClass."""
    pod["spec"].setdefault("priority", 0)
    pod["spec"].setdefault("preemptionPolicy", "PreemptLowerPriority")
