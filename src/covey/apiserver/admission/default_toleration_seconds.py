"""The DefaultTolerationSeconds admission plugin."""

from covey.api.objects import Obj


def add_default_tolerations(pod: Obj) -> None:
    """Lets a pod stay for five minutes on a node that is not ready or unreachable.

    This also runs on updates, so that a manifest with its own tolerations can be applied again.
    """
    tolerations = pod["spec"].setdefault("tolerations", [])
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if not any(t.get("key", key) == key and t.get("effect") in (None, "NoExecute") for t in tolerations):
            tolerations.append(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            )
