"""The kubelet's entry point to images, like the CRI's ImageService.

It imports the rest of the package on first use, so a cluster that runs no image never loads it. The rest
reads, writes and locks files freely, so it runs on an event loop of its own.
"""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from covey.api.objects import Obj
from covey.images.errors import PULL_FAILED, BadImage, ImageError
from covey.images.image import Image
from covey.linux.threads import LoopThread

if TYPE_CHECKING:
    from covey.images.manager import ImageManager


def default_cache() -> Path:
    if chosen := os.environ.get("COVEY_CACHE"):
        return Path(chosen).absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".cache") / "covey"


class ImageService:
    """Images that it returns are safe from pruning until it is closed or dropped, or this process ends."""

    def __init__(self, cache: Path, offline: bool) -> None:
        self._directory, self._offline = cache, offline
        self._manager: ImageManager | None = None
        self._thread: LoopThread | None = None

    async def ensure(
        self,
        reference: str,
        pull_policy: str,
        pull_secrets: Sequence[Obj],
        on_progress: Callable[[str], None],
    ) -> Image:
        """Returns the unpacked image, pulling it if the policy says so. `pull_secrets` are Secret objects."""
        loop = asyncio.get_running_loop()

        def report(step: str) -> None:
            loop.call_soon_threadsafe(on_progress, step)

        self._thread = self._thread or LoopThread("images")
        return await self._thread.run(self._ensure(reference, pull_policy, pull_secrets, report))

    async def _ensure(
        self,
        reference: str,
        pull_policy: str,
        pull_secrets: Sequence[Obj],
        on_progress: Callable[[str], None],
    ) -> Image:
        from covey.images.manager import ImageManager

        try:
            self._manager = self._manager or ImageManager(self._directory, self._offline)
            return await self._manager.ensure(reference, pull_policy, pull_secrets, on_progress)
        except BadImage as error:
            cause = str(error)
        except OSError as error:
            cause = f"cannot use the image cache in {self._directory}: {error.strerror or error}"
        raise ImageError(PULL_FAILED, f'failed to pull image "{reference}": {cause}')

    async def cached_ids(self, references: Collection[str]) -> dict[str, str]:
        """Returns the image IDs that references, which `ensure` has resolved before, have now."""

        async def read() -> dict[str, str]:
            return self._manager.cached_ids(references) if self._manager else {}

        return await self._thread.run(read()) if self._thread else {}

    def close(self) -> None:
        if self._thread:
            self._thread.close()
            self._thread = None
        if self._manager:
            self._manager.close()
            self._manager = None
