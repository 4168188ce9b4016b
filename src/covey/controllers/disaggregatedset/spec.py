"""A typed view of a DisaggregatedSet's spec, and of the objects that it owns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from covey.api.errors import Invalid
from covey.api.kinds.disaggregatedset.roles import REVISION, ROLE, SLICE, allowance, is_external, revision_of
from covey.api.objects import Obj, dig, is_controlled_by, is_terminating, labels_of, name_of, namespace_of
from covey.api.quantities import parse_count
from covey.api.resources import DISAGGREGATED_SETS, LEADER_WORKER_SETS, ROLE_SCALERS, Resource
from covey.api.validation import validate
from covey.controllers.common.sets.lister import Lister
from covey.controllers.disaggregatedset.rollout import Budget

#: One revision's LeaderWorkerSets in one slice, by role.
RoleSets = Mapping[str, Obj]


@dataclass(frozen=True, slots=True)
class DisaggregatedSet:
    name: str
    revision: str
    slices: int
    #: By name, in the spec's order.
    roles: Mapping[str, Obj]
    #: Why the spec can never run, or "". Real Kubernetes checks only the schema.
    error: str

    @classmethod
    def read(cls, obj: Obj) -> "DisaggregatedSet":
        spec, error = obj["spec"], ""
        try:
            validate(DISAGGREGATED_SETS, obj, None, "", lambda _: None)
        except Invalid as invalid:
            error = invalid.message
        roles = {role["name"]: role for role in spec["roles"]}
        return cls(name_of(obj), revision_of(spec), spec.get("slices", 1), roles, error)


@dataclass(frozen=True)
class View:
    obj: Obj
    spec: DisaggregatedSet
    lister: Lister

    def owned(self, resource: Resource) -> list[Obj]:
        found = (each for each in self.lister.list_by_owner(resource, self.obj) if not is_terminating(each))
        namespace = namespace_of(self.obj)
        return [o for o in found if is_controlled_by(o, self.obj) and namespace_of(o) == namespace]

    @cached_property
    def slices(self) -> Mapping[int, Mapping[str, RoleSets]]:
        """The LeaderWorkerSets, by slice and revision."""
        found: dict[int, dict[str, dict[str, Obj]]] = {}
        for lws in self.owned(LEADER_WORKER_SETS):
            index, revision, role = self.place_of(lws)
            found.setdefault(index, {}).setdefault(revision, {})[role] = lws
        return found

    def place_of(self, lws: Obj) -> tuple[int, str, str]:
        """Returns the slice, revision and role. The name decides, since anyone can edit labels."""
        parts = name_of(lws).removeprefix(f"{self.spec.name}-").split("-", 2)
        if len(parts) == 3 and (index := parse_count(parts[0])) is not None:
            return index, parts[1], parts[2]
        labels = labels_of(lws)
        return parse_count(labels.get(SLICE, "")) or 0, labels.get(REVISION, ""), labels.get(ROLE, "")

    def sets_of(self, role: str) -> list[Obj]:
        """The role's LeaderWorkerSets, in all slices and revisions."""
        return [sets[role] for each in self.slices.values() for sets in each.values() if role in sets]

    @cached_property
    def scalers(self) -> Mapping[str, Obj]:
        """By role."""
        return {name_of(each).removeprefix(f"{self.spec.name}-"): each for each in self.owned(ROLE_SCALERS)}

    @cached_property
    def targets(self) -> Mapping[str, int] | None:
        """The groups that each role should have in each slice, or None while a scaler is missing."""
        roles = self.spec.roles
        sources = {
            name: self.scalers.get(name) if is_external(role) else role for name, role in roles.items()
        }
        if None in sources.values():
            return None
        return {
            name: dig(source, "spec", "replicas", default=0 if is_external(roles[name]) else 1)
            for name, source in sources.items()
        }


def budget_of(role: Obj, target: int) -> Budget:
    """A role that gives no limits, or only limits that come to 0, has a surge of 1."""
    rolling = dig(role, "spec", "rolloutStrategy", "rollingUpdateConfiguration")
    if rolling is None:
        return Budget(target)
    surge, unavailable = allowance(rolling, target)
    return Budget(target, surge, unavailable) if surge or unavailable else Budget(target)


def replicas_of(lws: Obj) -> int:
    return int(lws["spec"].get("replicas", 1))


def count_in_status(lws: Obj, field: str) -> int:
    return int(dig(lws, "status", field, default=0))
