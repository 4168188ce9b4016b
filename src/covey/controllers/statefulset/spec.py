"""A typed view of a StatefulSet's spec and annotations."""

from collections.abc import Mapping
from dataclasses import dataclass

from covey.api.burst_annotation import Burst
from covey.api.objects import Obj, dig, name_of
from covey.api.quantities import scaled_count
from covey.api.selectors import Selector
from covey.controllers.common.sets.burst import ALL_AT_ONCE, ONE_BY_ONE, read_burst
from covey.controllers.common.sets.controller_revisions import revision_hash
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.steps import Wait
from covey.controllers.common.sets.volume_claims import ClaimTemplates


@dataclass(frozen=True, slots=True)
class StatefulSet:
    name: str
    wanted: Ordinals
    selector: Selector
    match_labels: Mapping[str, str]
    template: Obj
    revision: str
    service_name: str
    storage: ClaimTemplates
    ordered: bool
    burst: Burst
    errors: tuple[Wait, ...]
    min_ready_seconds: int
    rolling: bool
    #: The wanted ordinals from the partition up.
    updatable: Ordinals
    max_unavailable: int | None
    history_limit: int

    @classmethod
    def read(cls, obj: Obj) -> "StatefulSet":
        spec = obj["spec"]
        start, replicas = dig(spec, "ordinals", "start", default=0), spec.get("replicas", 1)
        ordered = spec.get("podManagementPolicy") != "Parallel"
        burst, errors = read_burst(obj, ONE_BY_ONE if ordered else ALL_AT_ONCE)
        rollout = dig(spec, "updateStrategy", "rollingUpdate", default={})
        limit = rollout.get("maxUnavailable")
        return cls(
            name=name_of(obj),
            wanted=Ordinals.span(start, start + replicas),
            selector=Selector.from_spec(spec["selector"]),
            match_labels=spec["selector"].get("matchLabels", {}),
            template=spec["template"],
            revision=f"{name_of(obj)}-{revision_hash(spec['template'])}",
            service_name=spec.get("serviceName", ""),
            storage=ClaimTemplates.read(spec),
            ordered=ordered,
            burst=burst,
            errors=errors,
            min_ready_seconds=spec.get("minReadySeconds", 0),
            rolling=dig(spec, "updateStrategy", "type") != "OnDelete",
            updatable=Ordinals.span(start + rollout.get("partition", 0), start + replicas),
            max_unavailable=None if limit is None else max(1, scaled_count(limit, replicas, round_up=False)),
            history_limit=spec.get("revisionHistoryLimit", 10),
        )
