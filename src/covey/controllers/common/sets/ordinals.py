"""Sets of ordinals, stored as runs, so that "pods 0 to 4,999" costs as little as "pod 0"."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import and_, gt, or_


@dataclass(frozen=True, slots=True)
class Ordinals:
    #: Where runs start and stop, ascending: (0, 3, 5, 6) is {0, 1, 2, 5}.
    edges: tuple[int, ...] = ()

    @classmethod
    def span(cls, start: int, stop: int) -> "Ordinals":
        return cls((start, stop) if start < stop else ())

    @classmethod
    def of(cls, ordinals: Iterable[int]) -> "Ordinals":
        members = set(ordinals)
        return cls(tuple(sorted(members ^ {ordinal + 1 for ordinal in members})))

    def __contains__(self, ordinal: int) -> bool:
        return bisect_right(self.edges, ordinal) % 2 == 1

    def __iter__(self) -> Iterator[int]:
        return (ordinal for start, stop in self._runs() for ordinal in range(start, stop))

    def __len__(self) -> int:
        return sum(self.edges[1::2]) - sum(self.edges[::2])

    def __and__(self, other: "Ordinals") -> "Ordinals":
        return self._combine(other, and_) if self.edges and other.edges else NONE

    def __or__(self, other: "Ordinals") -> "Ordinals":
        return self._combine(other, or_) if other.edges else self

    def __sub__(self, other: "Ordinals") -> "Ordinals":
        return self._combine(other, gt) if self.edges and other.edges else self

    @property
    def last(self) -> int:
        return self.edges[-1] - 1

    def below(self, limit: int) -> "Ordinals":
        return self & Ordinals.span(0, limit)

    def lowest(self, count: int) -> "Ordinals":
        edges: list[int] = []
        for start, stop in self._runs():
            if count <= 0:
                break
            edges += start, min(stop, start + count)
            count -= stop - start
        return Ordinals(tuple(edges))

    def highest(self, count: int) -> "Ordinals":
        return self - self.lowest(len(self) - count)

    def toggled(self, ordinal: int) -> "Ordinals":
        """With the ordinal if it was out, and without it if it was in."""
        low, high = bisect_left(self.edges, ordinal), bisect_right(self.edges, ordinal + 1)
        flipped = [edge for edge in (ordinal, ordinal + 1) if edge not in self.edges[low:high]]
        return Ordinals((*self.edges[:low], *flipped, *self.edges[high:]))

    def _runs(self) -> Iterator[tuple[int, int]]:
        return zip(self.edges[::2], self.edges[1::2], strict=True)

    def _combine(self, other: "Ordinals", keep: Callable[[int, int], int]) -> "Ordinals":
        mine, theirs, edges = self.edges, other.edges, list[int]()
        for edge in sorted({*mine, *theirs}):
            if keep(bisect_right(mine, edge) % 2, bisect_right(theirs, edge) % 2) != len(edges) % 2:
                edges.append(edge)
        return Ordinals(tuple(edges))


NONE = Ordinals()


def parent_name_of(name: str) -> str:
    """`web` for `web-3`."""
    return name.rpartition("-")[0]


def ordinal_of(name: str) -> int | None:
    """3 for `web-3`. A set never writes `web-03`, so that name has none."""
    parent, _, digits = name.rpartition("-")
    return int(digits) if parent and digits.isdecimal() and digits == str(int(digits)) else None
