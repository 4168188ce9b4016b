"""The part of a LeaderWorkerSet that groups are built from. A change to it starts a rollout."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from covey.api import lws_labels
from covey.api.objects import Obj, annotations_of, dig, without_nulls
from covey.api.quantities import parse_count


class SubdomainPolicy(StrEnum):
    SHARED = "Shared"
    UNIQUE = "UniquePerReplica"
    LEADERS_SHARED = "LeadersSharedWorkersDedicated"


_IN_GROUP_SUBDOMAIN = {  # (the leader, the workers); the others are in the set's subdomain
    SubdomainPolicy.SHARED: (False, False),
    SubdomainPolicy.UNIQUE: (True, True),
    SubdomainPolicy.LEADERS_SHARED: (False, True),
}


def revision_data(lws: Obj) -> Obj:
    """The part of the object that a ControllerRevision keeps."""
    spec, annotations = lws["spec"], annotations_of(lws)
    placement = {
        k: annotations[k] for k in (lws_labels.EXCLUSIVE, lws_labels.SUBGROUP_EXCLUSIVE) if annotations.get(k)
    }
    policy = dig(spec, "networkConfig", "subdomainPolicy", default="Shared")
    return {
        "metadata": {"annotations": placement},
        "spec": {
            "leaderWorkerTemplate": without_nulls(spec["leaderWorkerTemplate"]),
            "networkConfig": {"subdomainPolicy": policy},
        },
    }


def size_variable(containers: Iterable[Obj]) -> Obj | None:
    """The variable that tells a pod its group's size. The operator caches nothing else of its containers."""
    return next((v for c in containers for v in c.get("env") or () if v["name"] == "LWS_GROUP_SIZE"), None)


def size_of(leader: Obj) -> int:
    """The size that a leader's group was built with. Its annotation can be edited, but its spec cannot."""
    built = (size_variable(dig(leader, "spec", "containers", default=())) or {}).get("value", "")
    return parse_count(built) or parse_count(annotations_of(leader).get(lws_labels.SIZE, "")) or 1


@dataclass(frozen=True, slots=True)
class Template:
    leader: Obj
    worker: Obj
    size: int
    policy: SubdomainPolicy
    claims: tuple[Obj, ...]
    subgroup_size: int  # 0 without subgroups
    subgroup_policy: str
    #: Node labels. A group, or a subgroup, has one of the label's values to itself.
    exclusive: str
    subgroup_exclusive: str

    @classmethod
    def read(cls, data: Obj) -> "Template":
        group, annotations = data["spec"]["leaderWorkerTemplate"], annotations_of(data)
        return cls(
            leader=group.get("leaderTemplate") or group["workerTemplate"],
            worker=group["workerTemplate"],
            size=group.get("size", 1),
            policy=SubdomainPolicy(data["spec"]["networkConfig"]["subdomainPolicy"]),
            claims=tuple(group.get("volumeClaimTemplates") or ()),
            subgroup_size=dig(group, "subGroupPolicy", "subGroupSize", default=0),
            subgroup_policy=dig(group, "subGroupPolicy", "subGroupPolicyType", default="LeaderWorker"),
            exclusive=annotations.get(lws_labels.EXCLUSIVE, ""),
            subgroup_exclusive=annotations.get(lws_labels.SUBGROUP_EXCLUSIVE, ""),
        )

    def in_group_subdomain(self, worker_index: int) -> bool:
        return _IN_GROUP_SUBDOMAIN[self.policy][worker_index > 0]

    @property
    def needs_shared_service(self) -> bool:
        return not self.in_group_subdomain(0)

    @property
    def needs_group_service(self) -> bool:
        return self.in_group_subdomain(self.size - 1)

    def subgroup_of(self, worker_index: int) -> int | None:
        """Returns the pod's subgroup index, or None if it is in no subgroup.

        If the pods do not fill whole subgroups, the leader is an extra member of the first, unless it is
        excluded.
        """
        if not self.subgroup_size or (worker_index == 0 and self.subgroup_policy == "LeaderExcluded"):
            return None
        leader_is_extra = self.size % self.subgroup_size != 0
        return max(0, worker_index - leader_is_extra) // self.subgroup_size
