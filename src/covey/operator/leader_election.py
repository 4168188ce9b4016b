"""Leader election on a Lease, like client-go's `leaderelection` package.

Only durations are compared, so the candidates' clocks may disagree. Every decision rests on a read
or a write of the Lease. The watch only makes a standby look sooner, since a watch can stall unnoticed.
"""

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
from covey.client.interface import Client
from covey.operator.lease import acquired, duration_of, holder_of, released
from covey.reconcile.informers import Informer

log = logging.getLogger(__name__)

Work = Callable[[], Coroutine[None, None, None]]


@dataclass(frozen=True, slots=True)
class ElectionTiming:
    """Kubernetes' default timing, in seconds.

    A leader that cannot renew stops after `renew_deadline`, before others take over after `lease_duration`.
    """

    lease_duration: int = 15
    renew_deadline: float = 10
    retry_period: float = 2


DEFAULT_TIMING = ElectionTiming()


class LeaderElector:
    def __init__(
        self, client: Client, key: Key, identity: str, timing: ElectionTiming = DEFAULT_TIMING
    ) -> None:
        self.is_leader = False
        self._client = client
        self._key = key
        self._identity = identity
        self._timing = timing
        self._changed = asyncio.Event()
        self._expires_at = 0.0
        self._lease: Obj | None = None  # as last read or written
        self._leases = Informer(client, LEASES, Scope.parse(key.namespace, "", f"metadata.name={key.name}"))
        self._leases.on_change(lambda _old, _new: self._changed.set())

    async def run(self, work: Work) -> None:
        """Run `work` anew each time this candidate becomes the leader, and release the Lease on exit."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._leases.run())
                while True:
                    await self._lead(await self._acquire(), work)
        finally:
            await self._release()

    def _observe(self, lease: Obj | None) -> None:
        old, self._lease = self._lease, lease
        # The holder of a deleted Lease is still running, so a deletion does not shorten the wait.
        if lease is not None and lease != old:
            ours = holder_of(lease) == self._identity
            self._expires_at = 0 if ours else time.monotonic() + duration_of(lease)
            if not ours and holder_of(lease) not in ("", holder_of(old)):
                log.info("%s holds the Lease %s; standing by", holder_of(lease), self._key)

    async def _acquire(self) -> float:
        """Wait until the Lease is ours, and return a time from before the successful write was sent."""
        while True:
            self._changed.clear()
            now = time.monotonic()
            if await self._try_acquire_or_renew():
                return now
            left, period = self._expires_at - time.monotonic(), self._timing.retry_period
            with suppress(TimeoutError):
                async with asyncio.timeout(left if 0 < left < period else period):
                    await self._changed.wait()

    async def _lead(self, acquired_at: float, work: Work) -> None:
        log.info("leading, as %s", self._identity)
        self.is_leader = True
        try:
            async with asyncio.TaskGroup() as group:
                working = group.create_task(work())
                cause = await self._renew(acquired_at)
                working.cancel()
        finally:
            self.is_leader = False
        log.warning("no longer leading: %s", cause)

    async def _renew(self, renewed_at: float) -> str:
        """Renew the Lease for as long as possible, and return why it was lost."""
        while True:
            try:
                async with asyncio.timeout(renewed_at + self._timing.renew_deadline - time.monotonic()):
                    await asyncio.sleep(self._timing.retry_period)
                    now = time.monotonic()
                    if await self._try_acquire_or_renew():
                        renewed_at = now
                    elif time.monotonic() < self._expires_at:
                        return f"{holder_of(self._lease)} has taken the Lease"
            except TimeoutError:
                return f"the Lease could not be renewed for {self._timing.renew_deadline:g} s"

    async def _try_acquire_or_renew(self) -> bool:
        """A leader first tries the Lease that it last wrote. Any other attempt starts by reading it."""
        try:
            # A request that hangs must leave time for another before the deadline.
            async with asyncio.timeout(self._timing.renew_deadline / 2):
                if self.is_leader and await self._write():
                    return True
                try:
                    self._observe(await self._client.get(LEASES, self._key))
                except NotFound:
                    self._observe(None)
                return time.monotonic() >= self._expires_at and await self._write()
        except (ApiError, TimeoutError) as error:
            log.warning("claiming the Lease %s: %s", self._key, str(error) or "timed out")
            return False

    async def _write(self) -> bool:
        """False if the Lease has changed since it was observed."""
        updated = acquired(self._lease, self._key, self._identity, self._timing.lease_duration, time.time())
        write = self._client.update if self._lease else self._client.create
        try:
            self._observe(await write(LEASES, updated))
        except (AlreadyExists, Conflict, NotFound) as error:
            log.debug("claiming the Lease %s: %s", self._key, error)
            return False
        return True

    async def _release(self) -> None:
        """Give up the Lease, so that another candidate need not wait. If this fails, it simply expires."""
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self._timing.renew_deadline / 2):
                lease = await self._client.get(LEASES, self._key)
                if holder_of(lease) == self._identity:
                    await self._client.update(LEASES, released(lease))
