"""What a LeaderWorkerSet asks for."""

from dataclasses import dataclass
from enum import Enum, auto

from covey.api import lws_keys
from covey.api.burst_annotation import Burst
from covey.api.errors import Invalid
from covey.api.names import BURST, BURST_ALPHA, LWS_NAME, LWS_WORKER_INDEX
from covey.api.objects import Obj, annotations_of, dig, name_of, with_metadata
from covey.api.quantities import scaled_count
from covey.api.resources import LEADER_WORKER_SETS
from covey.api.selectors import Selector
from covey.api.validation import check
from covey.controllers.common.sets.burst import ALL_AT_ONCE, read_burst
from covey.controllers.common.sets.controller_revisions import digest
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.common.sets.steps import Reason, Wait
from covey.controllers.common.sets.volume_claims import Storage
from covey.controllers.leaderworkerset.template import Template, revision_data


class Restart(Enum):
    """When the failure of one pod recreates its whole group."""

    NEVER = auto()
    ALWAYS = auto()
    AFTER_START = auto()


_RESTARTS = {
    "None": Restart.NEVER,
    "Default": Restart.NEVER,
    "RecreateGroupOnPodRestart": Restart.ALWAYS,
    "RecreateGroupAfterStart": Restart.AFTER_START,
}


@dataclass(frozen=True, slots=True)
class LeaderWorkerSet:
    name: str
    leaders: Selector
    replicas: int
    template: Template
    revision: str
    storage: Storage
    workers_wait_for_leader: bool
    restart: Restart
    burst: Burst
    partition: int
    max_unavailable: int
    max_surge: int
    complaints: tuple[Wait, ...]
    #: False if the spec can never run. Then nothing starts or stops.
    valid: bool

    @classmethod
    def read(cls, obj: Obj) -> "LeaderWorkerSet":
        spec, data, refusal = obj["spec"], revision_data(obj), _refusal(obj)
        replicas = spec.get("replicas", 1)
        burst, complaints = read_burst(obj, ALL_AT_ONCE)
        rollout = {} if refusal else dig(spec, "rolloutStrategy", "rollingUpdateConfiguration", default={})
        max_surge = min(replicas, scaled_count(rollout.get("maxSurge", 0), replicas, round_up=True))
        max_unavailable = scaled_count(rollout.get("maxUnavailable", 1), replicas, round_up=False)
        return cls(
            name=name_of(obj),
            leaders=Selector.from_map({LWS_NAME: name_of(obj), LWS_WORKER_INDEX: "0"}),
            replicas=replicas,
            template=Template.read(data),
            revision=digest(data),
            storage=Storage.read(data["spec"]["leaderWorkerTemplate"]),
            workers_wait_for_leader=spec.get("startupPolicy") == "LeaderReady",
            restart=_restart(obj),
            burst=burst,
            partition=rollout.get("partition", 0),
            max_unavailable=max_unavailable if max_surge else max(1, max_unavailable),
            max_surge=max_surge,
            complaints=(*complaints, *refusal),
            valid=not refusal,
        )

    @property
    def desired(self) -> Ordinals:
        """The groups at rest. Surge groups come after them."""
        return Ordinals.span(0, self.replicas)


def _restart(obj: Obj) -> Restart:
    restart = _RESTARTS[obj["spec"]["leaderWorkerTemplate"].get("restartPolicy", "RecreateGroupOnPodRestart")]
    deferred = restart is Restart.ALWAYS and lws_keys.RECREATE_AFTER_START in annotations_of(obj)
    return Restart.AFTER_START if deferred else restart


def _refusal(obj: Obj) -> tuple[Wait, ...]:
    """What covey's API server would have said at apply. Real Kubernetes checks only the schema."""
    annotations = {
        key: value for key, value in annotations_of(obj).items() if key not in (BURST, BURST_ALPHA)
    }
    earlier = {"metadata": None, "spec": obj["spec"]}  # the name is judged as new, and the spec as scaled
    try:
        check(LEADER_WORKER_SETS, with_metadata(obj, annotations=annotations), earlier, "", lambda _: None)
    except Invalid as error:
        return (Wait(Reason.INVALID_SPEC, error.message, remedy="correct the spec"),)
    return ()
