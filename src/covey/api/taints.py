"""Taints and tolerations."""

from collections.abc import Iterable
from typing import NamedTuple

from covey.api.objects import Obj


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @classmethod
    def of(cls, taint: Obj) -> "Taint":
        return cls(taint.get("key", ""), taint.get("value", ""), taint.get("effect", ""))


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
