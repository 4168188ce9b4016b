"""TODO"""

from covey.api.objects import Obj


def add_default_tolerations(pod: Obj) -> None:
    """Unlike the rest, this also applies to updates, so a manifest's own list can be applied again."""
    tolerations = pod["spec"].setdefault("tolerations", [])
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if not any(t.get("key", key) == key and t.get("effect") in (None, "NoExecute") for t in tolerations):
            tolerations.append(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            )
