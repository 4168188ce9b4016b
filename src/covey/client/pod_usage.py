"""The interface through which the metrics API asks the kubelet what pods use."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from covey.api.objects import Key

#: CPU use is averaged over this time, which begins with the request.
WINDOW_SECONDS = 0.5


class Usage(NamedTuple):
    nanocores: int
    working_set_bytes: int


@runtime_checkable
class UsageProvider(Protocol):
    async def usage(self, pods: Sequence[Key]) -> Mapping[Key, Mapping[str, Usage]]:
        """What each running container uses, by pod and container name. A pod with none is left out."""
