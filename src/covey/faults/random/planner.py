"""Decides which fault a `random` makes at each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from random import Random
from typing import Self

from covey.api.objects import Obj, dig, name_of
from covey.api.resources import FAULTS
from covey.faults.fault import Fault, fault_object
from covey.faults.pod_index import PodIndex
from covey.faults.quantities import format_seconds, positive_seconds
from covey.faults.target import Target
from covey.reconcile.actions import Action, Create, Delete, Plan

#: The steps that are printed of a schedule that has no end, and of one that has.
_STEPS_SHOWN, _MAX_STEPS_SHOWN = 12, 1000


def fault_types() -> dict[str, type[Fault]]:
    from covey.faults.kinds import KINDS  # late, since that list includes this kind

    return {name: kind.fault_type for name, kind in KINDS.items()}


def drawable_kinds(pods: Sequence[Obj]) -> list[str]:
    """The kinds that can make a step on each of these pods."""
    rng, others = Random(0), pods[1:2]
    types = fault_types().items()
    return sorted(name for name, type_ in types if all(type_.draw(rng, pod, others) for pod in pods))


@dataclass(frozen=True, slots=True)
class RandomFault(Fault):
    """Spec: `pods: Target, seed: TEXT, interval: SECONDS, kinds: [NAME]`.

    With no kinds, the agent chooses those that the cluster can do, and keeps them in `status.kinds`. Each
    step is a Fault object of its own, which exists for the first half of its interval.
    """

    kind = "random"
    pods: Target
    seed: str
    interval: float
    kinds: tuple[str, ...]

    @classmethod
    def spec(cls, pods: Target, seed: int, interval: float, kinds: Sequence[str]) -> Obj:
        return {
            "kind": cls.kind,
            "pods": pods.stored(),
            "seed": str(int(seed)),
            "interval": interval,
            "kinds": list(kinds),
        }

    @classmethod
    def read(cls, obj: Obj) -> Self:
        spec = obj["spec"]
        pods = Target.read(spec["pods"])
        kinds = sorted(spec["kinds"] or dig(obj, "status", "kinds", default=()))
        stand_ins = [_stand_in(pods.namespace, name) for name in pods.names[:2]]
        if not stand_ins or not set(kinds) <= set(drawable_kinds(stand_ins)):
            raise ValueError(spec)
        return cls(obj, pods, str(spec["seed"]), positive_seconds(spec["interval"], "interval"), tuple(kinds))

    def __str__(self) -> str:
        return f"{self.kind} {self.pods} with seed {self.seed}"

    @property
    def targets(self) -> tuple[Target]:
        return (self.pods,)

    def step(self, number: int, pods: Mapping[str, Obj]) -> Obj | None:
        """The spec of a step, or None while the pod that it hits is not among `pods`."""
        rng = Random(f"{self.seed}/{number}")
        kind, name = rng.choice(self.kinds), rng.choice(sorted(self.pods.names))
        others = [_stand_in(self.pods.namespace, other) for other in sorted(self.pods.names) if other != name]
        return fault_types()[kind].draw(rng, pods[name], others) if name in pods else None

    def details(self) -> list[str]:
        """The schedule, and the command that replays it."""
        if not self.kinds:
            return []
        steps = None if self.duration is None else ceil(round(self.duration / self.interval, 6))
        shown = _STEPS_SHOWN if steps is None else min(steps, _MAX_STEPS_SHOWN)
        pods = {name: _stand_in(self.pods.namespace, name) for name in self.pods.names}
        lines = [f"Each step lasts {format_seconds(self.interval / 2)}."]
        for number in range(shown):
            spec = self.step(number, pods)
            assert spec
            fault = fault_types()[spec["kind"]].read({"spec": spec})
            lines.append(f"{round(number * self.interval, 3):>8g}s  {fault}")
        return [*lines, *([] if shown == steps else [f"{'...':>9}"]), f"Replay it with: {self._command()}"]

    def _command(self) -> str:
        words = ["covey fault random", ",".join(self.pods.names), "--seed", self.seed]
        words += ["--kinds", ",".join(self.kinds), "--interval", format_seconds(self.interval)]
        words += ["--for", format_seconds(self.duration)] if self.duration else []
        words += ["-n", self.pods.namespace] if self.pods.namespace != "default" else []
        return " ".join(words)

    @classmethod
    def plan(cls, faults: Sequence[Self], index: PodIndex, now: float) -> Plan:
        """Makes each step's fault when its interval begins, and deletes it half way through."""
        actions: list[Action] = []
        times = []
        for fault in faults:
            if fault.started_at is None or not fault.kinds:
                continue
            halves = int(max(0, now - fault.started_at) / (fault.interval / 2))
            number, is_resting = divmod(halves, 2)
            times.append(fault.started_at + (halves + 1) * fault.interval / 2)
            current = "" if is_resting else f"{fault.id}-{number}"
            made = {name_of(obj): obj for obj in index.faults.all() if dig(obj, "spec", "partOf") == fault.id}
            actions += [Delete(FAULTS, obj) for name, obj in made.items() if name != current]
            if current and current not in made:
                pods = {name_of(pod): pod for pod in index.pods(fault.pods)}
                if spec := fault.step(number, pods):
                    actions.append(Create(FAULTS, fault_object({**spec, "partOf": fault.id}, name=current)))
        return Plan(actions, min(times, default=None))


def _stand_in(namespace: str, name: str) -> Obj:
    """A pod of which only the name is known."""
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": name}}
    return {
        "metadata": {"namespace": namespace, "name": name, "uid": ""},
        "spec": {"nodeName": f"(the node of {name})", "volumes": [claim]},
    }
