"""What the faults between two sides share: their stored form, and how a command finds the sides."""

from collections.abc import Sequence
from dataclasses import dataclass

from covey.api.errors import CoveyError
from covey.api.objects import Obj, name_of, namespace_of, uid_of
from covey.faults.command import Injector
from covey.faults.fault import Fault
from covey.faults.pod_index import PodIndex
from covey.faults.target import ENDPOINTS, Target

#: The side that sends, and the side that receives.
Direction = tuple[Target, Target]


@dataclass(frozen=True, slots=True)
class TwoSidedFault(Fault):
    """Spec: `sides: [Target, Target], oneWay: bool`."""

    sides: Direction

    @classmethod
    def spec(cls, a: Target, b: Target, *, one_way: bool) -> Obj:
        return {"kind": cls.kind, "sides": [a.stored(), b.stored()], "oneWay": bool(one_way)}

    @property
    def one_way(self) -> bool:
        return bool(self.obj["spec"].get("oneWay"))

    @property
    def targets(self) -> Direction:
        return self.sides

    @property
    def directions(self) -> list[Direction]:
        a, b = self.sides
        return [(a, b)] if self.one_way or a == b else [(a, b), (b, a)]


def read_sides(obj: Obj) -> Direction:
    a, b = map(Target.read, obj["spec"]["sides"])
    return a, b


def one_against_the_rest(pod: Obj, others: Sequence[Obj]) -> Direction:
    namespace = namespace_of(pod)
    return Target(namespace, pod=name_of(pod)), Target(namespace, names=tuple(map(name_of, others)))


def addresses_of(side: Target, index: PodIndex) -> set[str]:
    return {ENDPOINTS[side.endpoint]} if side.endpoint else index.addresses(side)


async def find_sides(
    injector: Injector, a: str | Sequence[str], b: str | Sequence[str], namespace: str | None
) -> Direction:
    async def find(given: str | Sequence[str]) -> tuple[Target, list[Obj]]:
        if not (isinstance(given, str) and given.startswith("@")):
            return await injector.find_pods(given, namespace)
        if given not in ENDPOINTS:
            raise CoveyError(f"there is no side {given!r}; there is {', '.join(ENDPOINTS)}")
        return Target("", endpoint=given), []

    (first, a_pods), (second, b_pods) = await find(a), await find(b)
    if not a_pods and not b_pods:
        raise CoveyError(f"neither {first} nor {second} is a pod, and one side must be")
    if a_pods and b_pods and len({uid_of(pod) for pod in (*a_pods, *b_pods)}) == 1:
        raise CoveyError(f"both sides are the one pod {name_of(a_pods[0])}, and a pod always reaches itself")
    return first, second
