"""Sets Kubernetes' defaults for the StatefulSet kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj


def _set_stateful_set_spec_defaults(spec: Obj) -> None:
    default_fields(replicas=1, podManagementPolicy="OrderedReady", revisionHistoryLimit=10)(spec)
    retention = spec.setdefault("persistentVolumeClaimRetentionPolicy", {})
    default_fields(whenDeleted="Retain", whenScaled="Retain")(retention)
    strategy = spec["updateStrategy"]
    if "type" not in strategy:
        default_fields(type="RollingUpdate", rollingUpdate={})(strategy)
    if strategy["type"] == "RollingUpdate" and "rollingUpdate" in strategy:
        strategy["rollingUpdate"].setdefault("partition", 0)
    for claim in spec.get("volumeClaimTemplates", ()):
        claim.update(apiVersion="v1", kind="PersistentVolumeClaim")


DEFAULTS = {"api.apps.v1.StatefulSetSpec": _set_stateful_set_spec_defaults}
