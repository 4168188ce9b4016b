"""Sets Kubernetes' defaults for the Node kind."""

from covey.api.objects import Obj


def _node_status(status: Obj) -> None:
    if "capacity" in status:
        status.setdefault("allocatable", dict(status["capacity"]))


DEFAULTS = {"api.core.v1.NodeStatus": _node_status}
