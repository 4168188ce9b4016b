"""LeaderWorkerSet: what its CustomResourceDefinition cannot say."""

from typing import Any

from covey.api.admission.decoding import decoder
from covey.api.admission.paths import Path, steps
from covey.api.objects import Obj

POD_TEMPLATE = "io.k8s.api.core.v1.PodTemplateSpec"
CLAIM = "io.k8s.api.core.v1.PersistentVolumeClaim"


def conform_templates(lws: Obj, unknown: list[Path]) -> Obj:
    """Holds the templates to the schemas of pods and claims. As upstream, they get no defaults."""
    group = _without_nulls(lws["spec"]["leaderWorkerTemplate"])
    path: Path = ((None, "spec"), "leaderWorkerTemplate")
    found: list[Path] = []
    for field in ("leaderTemplate", "workerTemplate"):
        if field in group:
            decoder(POD_TEMPLATE)(group[field], (path, field), found)
    for index, claim in enumerate(group.get("volumeClaimTemplates", ())):
        decoder(CLAIM)(claim, ((path, "volumeClaimTemplates"), index), found)
    for stray in found:
        *parents, last = steps(stray)[2:]
        parent = group
        for step in parents:
            parent = parent[step]
        del parent[last]
    unknown += found
    if group["restartPolicy"] == "Default":
        group["restartPolicy"] = "None"
    return {**lws, "spec": {**lws["spec"], "leaderWorkerTemplate": group}}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
