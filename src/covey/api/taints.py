"""Taints and tolerations."""

from collections.abc import Iterable
from typing import NamedTuple

from covey.api.objects import Obj, condition_of, dig


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @classmethod
    def of(cls, taint: Obj) -> "Taint":
        return cls(taint.get("key", ""), taint.get("value", ""), taint.get("effect", ""))


_NOT_READY = Taint("node.kubernetes.io/not-ready", "", "NoSchedule")
_UNREACHABLE = Taint("node.kubernetes.io/unreachable", "", "NoSchedule")
_TAINTS_BY_READINESS = {"True": (), "Unknown": (_UNREACHABLE,)}


def taints_of(node: Obj) -> list[Taint]:
    """A node that is not Ready also carries the taint that Kubernetes would give it."""
    readiness = dig(condition_of(node, "Ready"), "status")
    stated = map(Taint.of, dig(node, "spec", "taints", default=()))
    return [*stated, *_TAINTS_BY_READINESS.get(readiness, (_NOT_READY,))]


class Toleration(NamedTuple):
    key: str
    value: str | None  # None accepts any
    effect: str

    @classmethod
    def of(cls, spec: Obj) -> "Toleration":
        value = None if spec.get("operator") == "Exists" else spec.get("value", "")
        return cls(spec.get("key", ""), value, spec.get("effect", ""))

    def covers(self, taint: Taint) -> bool:
        return (
            self.key in ("", taint.key)
            and self.effect in ("", taint.effect)
            and self.value in (None, taint.value)
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(each.covers(taint) for each in tolerations)]
