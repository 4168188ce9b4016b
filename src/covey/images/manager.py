"""Applies imagePullPolicy: finds an image in the cache or pulls it, then has it unpacked."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from covey.api.objects import Obj
from covey.client.proxy_env import is_loopback
from covey.images.cache import ImageCache, ImageRecord, Lease
from covey.images.errors import NEVER_PULL, BadImage, ImageError
from covey.images.image import Image
from covey.images.reference import Reference, parse_reference
from covey.images.snapshotter import Snapshotter

if TYPE_CHECKING:
    from covey.images.pull import Puller


class ImageManager:
    def __init__(self, directory: Path, offline: bool) -> None:
        self._cache, self._offline = ImageCache(directory), offline
        self._lease = Lease(self._cache)
        self._snapshotter = Snapshotter(self._lease)
        self._pulling: defaultdict[Reference, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_failure: dict[Reference, tuple[float, Sequence[Obj], str]] = {}

    def close(self) -> None:
        self._lease.close()

    async def ensure(
        self, name: str, policy: str, secrets: Sequence[Obj], on_progress: Callable[[str], None]
    ) -> Image:
        reference = parse_reference(name)
        record = self._cached(reference)
        if record is None and policy == "Never":
            message = f'Container image "{name}" is not present with pull policy of Never'
            raise ImageError(NEVER_PULL, f"{message}: add it with `covey image load`")
        reachable = not self._offline or _is_local(reference)
        if record is None and not reachable:
            raise BadImage(
                "it is not in the cache, and --offline allows only registries on loopback: "
                "add it with `covey image load`, or replace it with --image"
            )
        if record is None or (policy == "Always" and reachable):
            record = await self._pull(name, reference, policy, secrets, on_progress)
        config = self._cache.config(record.manifest)
        layers = await self._snapshotter.ensure(
            record.manifest, config, lambda step: on_progress(f'Unpacking image "{name}": {step}')
        )
        return Image(
            id=_image_id(reference, record),
            layers=tuple(layers),
            entrypoint=config.entrypoint,
            cmd=config.cmd,
            env=config.env,
            user=config.user,
            working_dir=config.working_dir,
            stop_signal=config.stop_signal,
            volumes=config.volumes,
        )

    def cached_ids(self, names: Collection[str]) -> dict[str, str]:
        references = {name: parse_reference(name) for name in names}
        return {
            name: _image_id(reference, record)
            for name, reference in references.items()
            if (record := self._cache.find(reference))
        }

    def _cached(self, reference: Reference) -> ImageRecord | None:
        if (record := self._cache.find(reference)) is None:
            return None
        self._lease.pin_blobs(record.manifest)
        return record if all(map(self._cache.has, record.manifest.blobs)) else None

    async def _pull(
        self,
        name: str,
        reference: Reference,
        policy: str,
        secrets: Sequence[Obj],
        on_progress: Callable[[str], None],
    ) -> ImageRecord:
        """Pulls an image one request at a time. Requests that had to wait share the first one's result."""
        asked_at = time.monotonic()
        on_progress(f'Pulling image "{name}"')
        async with self._pulling[reference]:
            cached = self._cached(reference)
            if cached and policy != "Always":
                return cached
            failed_at, failed_with, cause = self._last_failure.get(reference, (0, (), ""))
            if failed_at > asked_at and failed_with == list(secrets):
                raise BadImage(cause)
            try:
                return await self._puller.pull(
                    reference, cached, secrets, lambda step: on_progress(f'Pulling image "{name}": {step}')
                )
            except BadImage as error:
                hint = "; to use the cached copy, set imagePullPolicy: IfNotPresent" if cached else ""
                self._last_failure[reference] = time.monotonic(), list(secrets), f"{error}{hint}"
                raise BadImage(f"{error}{hint}") from None

    @cached_property
    def _puller(self) -> "Puller":
        from covey.images.pull import Puller

        return Puller(self._lease, self._offline)


def _image_id(reference: Reference, record: ImageRecord) -> str:
    return f"{reference.repository}@{record.digest}" if record.digest else record.manifest.config.digest


def _is_local(reference: Reference) -> bool:
    try:
        return is_loopback(urlsplit(f"//{reference.registry}").hostname or "")
    except ValueError:
        return False
