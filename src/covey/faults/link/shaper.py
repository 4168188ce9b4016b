"""Decides when each packet on a link arrives, or that it is lost."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

#: A link with a rate queues this much, and drops what comes while the queue is full.
_QUEUE_SECONDS = 0.25
_LEAST_QUEUE_BYTES = 64 * 1024


class Shape(NamedTuple):
    """Zero leaves that property of the link alone."""

    delay: float = 0
    jitter: float = 0
    loss: float = 0
    rate: float = 0


class Link(NamedTuple):
    id: str
    shape: Shape
    #: The addresses that send and those that receive, for each direction.
    directions: Sequence[tuple[Collection[bytes], Collection[bytes]]]

    def carries(self, source: bytes, destination: bytes) -> bool:
        return any(source in senders and destination in receivers for senders, receivers in self.directions)


@dataclass(slots=True)
class _Path:
    """What lies between one address and another."""

    links: list[Link]
    #: When each link, by ID, will have sent all that it has queued.
    busy_until: dict[str, float] = field(default_factory=dict)
    last_arrival: float = 0


class Shaper:
    """A packet crosses every link that carries it, one after another, and never overtakes an earlier one."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._links: Sequence[Link] = ()
        self._paths: dict[tuple[bytes, bytes], _Path] = {}

    def configure(self, links: Sequence[Link]) -> set[tuple[bytes, bytes]]:
        """Returns the pairs of addresses that lost a link, whose packets are now due at once."""
        self._links, ids, healed = links, {link.id for link in links}, set()
        for pair, path in list(self._paths.items()):
            if not all(link.id in ids for link in path.links):
                healed.add(pair)
            path.links = [link for link in links if link.carries(*pair)]
            if pair in healed or not path.links:
                del self._paths[pair]
        return healed

    def arrival(self, source: bytes, destination: bytes, size: int, now: float) -> float | None:
        path = self._paths.get((source, destination))
        if path is None:
            links = [link for link in self._links if link.carries(source, destination)]
            path = self._paths[source, destination] = _Path(links)
        at = now
        for link_id, (delay, jitter, loss, rate), _ in path.links:
            if loss and self._rng.random() < loss:
                return None
            if rate:
                wait = max(0, path.busy_until.get(link_id, 0) - at)
                if wait > max(_QUEUE_SECONDS, _LEAST_QUEUE_BYTES * 8 / rate):
                    return None
                at = path.busy_until[link_id] = at + wait + size * 8 / rate
            at += max(0, delay + self._rng.uniform(-jitter, jitter)) if jitter else delay
        path.last_arrival = max(path.last_arrival, at)
        return path.last_arrival
