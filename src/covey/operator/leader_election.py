"""Leader election on a Lease. Only durations are compared, so the candidates' clocks may disagree."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass

from covey.api.errors import AlreadyExists, ApiError, Conflict, NotFound
from covey.api.objects import Key, Obj
from covey.api.resources import LEASES
from covey.api.selectors import Scope
from covey.client.protocol import Client
from covey.operator.lease import claimed, duration_of, holder_of, released
from covey.reconcile.informers import Informer

log = logging.getLogger(__name__)

Work = Callable[[], Coroutine[None, None, None]]


@dataclass(frozen=True, slots=True)
class Timing:
    """Kubernetes' own. A leader that cannot renew stops at `deadline`, before others start at `duration`."""

    duration: int = 15
    deadline: float = 10
    renewal: float = 2


STANDARD_TIMING = Timing()


class Election:
    def __init__(self, client: Client, key: Key, identity: str, timing: Timing = STANDARD_TIMING) -> None:
        self.leading = False
        self._client = client
        self._key = key
        self._identity = identity
        self._timing = timing
        self._changed = asyncio.Event()
        self._free_at = 0.0
        self._leases = Informer(client, LEASES, Scope.parse(key.namespace, "", f"metadata.name={key.name}"))
        self._leases.on_change(self._on_lease)

    async def run(self, work: Work) -> None:
        """Run `work` afresh for each term as leader. Once it has stopped for good, hand the Lease over."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._leases.run())
                await self._leases.synced.wait()
                while True:
                    await self._lead(await self._win(), work)
        finally:
            await self._release()

    def _on_lease(self, old: Obj | None, new: Obj | None) -> None:
        # Deleting the Lease does not stop its holder, so it frees nothing early.
        if new is not None:
            ours = holder_of(new) == self._identity
            self._free_at = 0 if ours else time.monotonic() + duration_of(new)
            if not ours and holder_of(new) not in ("", holder_of(old)):
                log.info("%s holds the Lease %s; standing by", holder_of(new), self._key)
        self._changed.set()

    async def _win(self) -> float:
        """Returns when the winning claim was sent."""
        while True:
            self._changed.clear()
            now = time.monotonic()
            if now >= self._free_at and await self._claim():
                return now
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    self._free_at - now if self._free_at > now else self._timing.renewal
                ):
                    await self._changed.wait()

    async def _lead(self, claimed_at: float, work: Work) -> None:
        log.info("leading, as %s", self._identity)
        self.leading = True
        try:
            async with asyncio.TaskGroup() as group:
                working = group.create_task(work())
                cause = await self._hold(claimed_at)
                working.cancel()
        finally:
            self.leading = False
        log.warning("no longer leading: %s", cause)

    async def _hold(self, renewed_at: float) -> str:
        """Renew for as long as possible, and say what ended it."""
        while True:
            try:
                async with asyncio.timeout(renewed_at + self._timing.deadline - time.monotonic()):
                    await asyncio.sleep(self._timing.renewal)
                    if (now := time.monotonic()) < self._free_at:
                        return f"{holder_of(self._leases.get(self._key))} has taken the Lease"
                    if await self._claim():
                        renewed_at = now
            except TimeoutError:
                return f"the Lease could not be renewed for {self._timing.deadline:g} s"

    async def _claim(self) -> bool:
        lease = self._leases.get(self._key)
        claim = claimed(lease, self._key, self._identity, self._timing.duration, time.time())
        write = self._client.update if lease else self._client.create
        try:
            # A request that hangs must leave time for another before the deadline.
            async with asyncio.timeout(self._timing.deadline / 2):
                self._leases.absorb(await write(LEASES, claim))
        except (AlreadyExists, Conflict, NotFound) as error:
            log.debug("claiming the Lease %s: %s", self._key, error)
        except (ApiError, TimeoutError) as error:
            log.warning("claiming the Lease %s: %s", self._key, str(error) or "timed out")
        else:
            return True
        return False

    async def _release(self) -> None:
        """If this fails, the Lease runs out by itself."""
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._timing.deadline / 2):
                lease = await self._client.get(LEASES, self._key)
                if holder_of(lease) == self._identity:
                    await self._client.update(LEASES, released(lease))
