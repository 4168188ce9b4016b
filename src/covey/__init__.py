"""covey runs StatefulSets and LeaderWorkerSets on one Linux machine.

`Cluster` and the `covey_cluster` pytest fixture are the public surface. Every submodule is internal.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from covey.testing.cluster import Cluster

__all__ = ["Cluster"]


def __getattr__(name: str) -> object:
    # Imported late, since every covey process imports this package and most never need `Cluster`.
    if name == "Cluster":
        from covey.testing.cluster import Cluster

        return Cluster
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
