"""Samples, goals, and the Markdown tables that docs/performance.md holds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

Samples = Sequence[float]
#: One side's samples, by the name of the measure.
Measurements = defaultdict[str, list[float]]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def summarize(samples: Samples, unit: str) -> str:
    """The median, and the range where there is one."""
    least, most = number(min(samples)), number(max(samples))
    return f"{number(median(samples))} {unit}".strip() + (f" ({least} to {most})" if least != most else "")


@dataclass(frozen=True)
class Comparison:
    """A table row that compares covey with Kubernetes. The goal is to be `factor` times better."""

    work: str
    measure: str
    unit: str
    factor: float
    more_is_better: bool = False
    #: Kubernetes' measure, where it is not the same one.
    against: str = ""

    HEADINGS = ("Work", "Kubernetes", "covey", "Times better", "Goal", "Met")

    def cells(self, kubernetes: Measurements | None, covey: Measurements) -> tuple[str, ...]:
        ours = covey[self.measure]
        if kubernetes is None:
            return self.work, "", summarize(ours, self.unit), "", number(self.factor), ""
        theirs = kubernetes[self.against or self.measure]
        ratio = (median(ours) / median(theirs)) ** (1 if self.more_is_better else -1)
        sides = summarize(theirs, self.unit), summarize(ours, self.unit)
        return self.work, *sides, number(ratio), number(self.factor), _verdict(ratio >= self.factor)


@dataclass(frozen=True)
class Check:
    """A table row that measures covey alone against a goal."""

    work: str
    found: str
    goal: str
    met: bool

    HEADINGS = ("Check", "Measured", "Goal", "Met")

    @classmethod
    def growth(cls, work: str, unit: str, before: Samples, after: Samples, most: float) -> "Check":
        ratio = median(after) / median(before)
        found = f"{summarize(before, unit)}, then {summarize(after, unit)}: {number(ratio)} times"
        return cls(work, found, f"at most {most:g} times", ratio <= most)

    def cells(self) -> tuple[str, ...]:
        return self.work, self.found, self.goal, _verdict(self.met)


def _verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(map(line, [headings, ["---"] * len(headings), *rows]))
