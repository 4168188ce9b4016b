"""Sets Kubernetes' defaults for the Node kind."""

from covey.api.objects import Obj


def _set_node_status_defaults(status: Obj) -> None:
    if "capacity" in status:
        status.setdefault("allocatable", dict(status["capacity"]))


DEFAULTS = {"api.core.v1.NodeStatus": _set_node_status_defaults}
