"""Carries out a plan's actions through the client, and gives the results to the informers."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import assert_never

from covey.api.errors import AlreadyExists, ApiError, Conflict, NotFound, TooManyRequests, Unavailable
from covey.api.objects import Obj, is_terminating, key_of, resource_version_of, uid_of
from covey.reconcile.actions import (
    Action,
    Concurrently,
    Create,
    CreateSubresource,
    Delete,
    InOrder,
    Patch,
    RecordEvent,
    Update,
)
from covey.reconcile.context import Context

# Enough writes to share one commit, and few enough that DNS and probes are not delayed.
_CONCURRENT_ACTIONS = 64

#: These come from a stale read or a server that is away, and a retry fixes them.
_PASSING = (AlreadyExists, Conflict, NotFound, TooManyRequests, Unavailable)


class Executor:
    def __init__(self, context: Context, component: str) -> None:
        self._context = context
        self._component = component

    async def run(self, actions: Sequence[Action]) -> None:
        """Try every action, then raise the first failure. The event loop runs between two batches."""
        if len(actions) == 1:
            return await self._execute(actions[0])
        failures: list[BaseException] = []
        for start in range(0, len(actions), _CONCURRENT_ACTIONS):
            batch = map(self._execute, actions[start : start + _CONCURRENT_ACTIONS])
            failures += filter(None, await asyncio.gather(*batch, return_exceptions=True))
        if failures:
            raise failures[0]
        return None

    async def _execute(self, action: Action) -> None:
        client, record_write = self._context.client, self._context.informers.record_write
        match action:
            case Create(resource, obj, owner):
                with self._reporting_refusal(owner, "FailedCreate", "creating"):
                    record_write(resource, await client.create(resource, obj))
            case Update(resource, obj, subresource):
                if resource in self._context.informers.transforms:
                    raise ValueError(f"{resource.id} are cached in part, so an update would erase the rest")
                record_write(resource, await client.update(resource, obj, subresource))
            case Patch(resource, key, patch, kind, subresource, owner):
                with self._reporting_refusal(owner, "FailedUpdate", "updating"):
                    record_write(resource, await client.patch(resource, key, patch, kind, subresource))
            case Delete():
                with suppress(NotFound):
                    await self._delete(action)
            case CreateSubresource(resource, key, subresource, body):
                await client.post(resource, key, subresource, body)
            case RecordEvent():
                self._context.events.record(self._component, action)
            case InOrder(steps):
                for step in steps:
                    await self._execute(step)
            case Concurrently(steps):
                await self.run(steps)
            case _:
                assert_never(action)

    @contextmanager
    def _reporting_refusal(self, owner: Obj | None, reason: str, doing: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if owner is not None and not isinstance(error, _PASSING):
                failure = RecordEvent(owner, reason, f"Error {doing}: {error}", warning=True)
                self._context.events.record(self._component, failure)
            raise

    async def _delete(self, action: Delete) -> None:
        remaining = await self._context.client.delete(
            action.resource,
            key_of(action.obj),
            if_uid=uid_of(action.obj),
            if_resource_version=resource_version_of(action.obj) if action.if_unchanged else None,
            grace=action.grace,
            propagation=action.propagation,
        )
        if remaining is not None and is_terminating(remaining):
            self._context.informers.record_write(action.resource, remaining)
