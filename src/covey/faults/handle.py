"""What the methods of `Cluster.faults` return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True, slots=True)
class FaultHandle:
    """One fault. As a context manager, it heals the fault when the block ends."""

    id: str
    description: str
    _heal: Callable[[], object] = field(repr=False, compare=False)

    def heal(self) -> None:
        """End this fault, unless it has ended already."""
        self._heal()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.heal()
