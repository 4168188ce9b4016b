"""A typed view of a LeaderWorkerSet's spec and annotations."""

from dataclasses import dataclass
from enum import Enum, auto

from covey.api import lws_labels
from covey.api.burst_annotation import Burst
from covey.api.errors import Invalid
from covey.api.objects import Obj, annotations_of, dig, name_of, with_metadata
from covey.api.quantities import scaled_count
from covey.api.resources import LEADER_WORKER_SETS
from covey.api.selectors import Selector
from covey.api.validation import validate
from covey.api.well_known import BURST, BURST_ALPHA, LWS_NAME, LWS_WORKER_INDEX
from covey.controllers.common.sets.burst import ALL_AT_ONCE, read_burst
from covey.controllers.common.sets.controller_revisions import revision_hash
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.steps import Wait, WaitReason
from covey.controllers.common.sets.volume_claims import ClaimTemplates
from covey.controllers.leaderworkerset.template import Template, revision_data


class RestartPolicy(Enum):
    """When the failure of one pod recreates its whole group."""

    NEVER = auto()
    ALWAYS = auto()
    AFTER_START = auto()


_RESTART_POLICIES = {
    "None": RestartPolicy.NEVER,
    "Default": RestartPolicy.NEVER,
    "RecreateGroupOnPodRestart": RestartPolicy.ALWAYS,
    "RecreateGroupAfterStart": RestartPolicy.AFTER_START,
}


@dataclass(frozen=True, slots=True)
class LeaderWorkerSet:
    name: str
    leaders: Selector
    replicas: int
    template: Template
    revision: str
    storage: ClaimTemplates
    workers_wait_for_leader: bool
    restart: RestartPolicy
    burst: Burst
    partition: int
    max_unavailable: int
    max_surge: int
    errors: tuple[Wait, ...]
    #: False if the spec can never run. Then nothing starts or stops.
    valid: bool

    @classmethod
    def read(cls, obj: Obj) -> "LeaderWorkerSet":
        spec, data, invalid = obj["spec"], revision_data(obj), _validation_errors(obj)
        replicas = spec.get("replicas", 1)
        burst, errors = read_burst(obj, ALL_AT_ONCE)
        rollout = {} if invalid else dig(spec, "rolloutStrategy", "rollingUpdateConfiguration", default={})
        max_surge = min(replicas, scaled_count(rollout.get("maxSurge", 0), replicas, round_up=True))
        max_unavailable = scaled_count(rollout.get("maxUnavailable", 1), replicas, round_up=False)
        return cls(
            name=name_of(obj),
            leaders=Selector.from_map({LWS_NAME: name_of(obj), LWS_WORKER_INDEX: "0"}),
            replicas=replicas,
            template=Template.read(data),
            revision=revision_hash(data),
            storage=ClaimTemplates.read(data["spec"]["leaderWorkerTemplate"]),
            workers_wait_for_leader=spec.get("startupPolicy") == "LeaderReady",
            restart=_restart_policy(obj),
            burst=burst,
            partition=rollout.get("partition", 0),
            max_unavailable=max_unavailable if max_surge else max(1, max_unavailable),
            max_surge=max_surge,
            errors=(*errors, *invalid),
            valid=not invalid,
        )

    @property
    def desired(self) -> Ordinals:
        """The ordinals below `replicas`. Surge groups come after them."""
        return Ordinals.span(0, self.replicas)


def _restart_policy(obj: Obj) -> RestartPolicy:
    restart = _RESTART_POLICIES[
        obj["spec"]["leaderWorkerTemplate"].get("restartPolicy", "RecreateGroupOnPodRestart")
    ]
    deferred = restart is RestartPolicy.ALWAYS and lws_labels.RECREATE_AFTER_START in annotations_of(obj)
    return RestartPolicy.AFTER_START if deferred else restart


def _validation_errors(obj: Obj) -> tuple[Wait, ...]:
    """Runs the validation of covey's API server, since real Kubernetes checks only the schema."""
    annotations = {
        key: value for key, value in annotations_of(obj).items() if key not in (BURST, BURST_ALPHA)
    }
    earlier = {"metadata": None, "spec": obj["spec"]}  # the name is judged as new, and the spec as scaled
    try:
        validate(LEADER_WORKER_SETS, with_metadata(obj, annotations=annotations), earlier, "", lambda _: None)
    except Invalid as error:
        return (Wait(WaitReason.INVALID_SPEC, error.message, remedy="correct the spec"),)
    return ()
