"""Both ends of the API requests to the kubelet: for image rules, a grace period, and the stale pods."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from covey.api.errors import BadRequest, CoveyError, MethodNotAllowed
from covey.api.objects import Obj
from covey.api.well_known import STALE_PODS_ROUTE
from covey.embedded.directory import ClusterDirectory
from covey.embedded.settings import check_entrypoint_rules
from covey.linux.threads import ThreadPool

if TYPE_CHECKING:
    from covey.client.http import HttpClient
    from covey.kubelet.kubelet import Grace, Kubelet

_RULES_ROUTE = "/covey.internal/image-rules"
_GRACE_ROUTE = "/covey.internal/stop-grace"
_ANSWER_SECONDS = 30
_FILES = ThreadPool("settings")


async def request_rules(client: "HttpClient", rules: Mapping[str, Any]) -> None:
    """Replace `images` and `entrypoints`, now and for later runs."""
    await _post(client, _RULES_ROUTE, dict(rules))


async def request_grace(client: "HttpClient", grace: "Grace") -> float:
    """Set how long pods get when the cluster stops, and return the longest that any may take."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return float(orjson.loads(await _post(client, _GRACE_ROUTE, {"grace": grace}))["seconds"])
    except TimeoutError:
        raise CoveyError("the cluster does not answer; without --grace, `covey down` kills it") from None


async def _post(client: "HttpClient", route: str, body: Obj) -> bytes:
    try:
        return await client.post_and_wait(route, body)
    except MethodNotAllowed:
        raise CoveyError(
            "an older covey started this cluster, and lacks this flag; "
            "it works after a plain `covey down` and `covey up`"
        ) from None


class KubeletRequests:
    """There is no kubelet under --simulate."""

    def __init__(self, directory: ClusterDirectory, kubelet: "Kubelet | None") -> None:
        self._directory, self._kubelet = directory, kubelet
        self._grace: Grace = None
        self._saving = asyncio.Lock()
        self.routes: dict[str, Callable[[Obj], Awaitable[Obj | None]]] = {
            _RULES_ROUTE: self._set_rules,
            _GRACE_ROUTE: self._set_grace,
            STALE_PODS_ROUTE: self._stale_pods,
        }

    async def stop_pods(self) -> None:
        """Leaves the names of the pods that had to be killed, for `covey down` to show."""
        if self._kubelet and (killed := await self._kubelet.stop(self._grace)):
            with suppress(OSError):  # a full disk must not keep the cluster from stopping
                await _FILES.run(self._directory.killed_list.write_text, "\n".join(map(str, killed)))

    async def _set_grace(self, body: Obj) -> Obj:
        grace = body.get("grace")
        if grace != "pod" and not (isinstance(grace, int | float) and grace >= 0):
            raise BadRequest("grace must be a number of seconds, or pod")
        self._grace = grace
        return {"seconds": self._kubelet.seconds_to_stop(grace) if self._kubelet else 0}

    async def _set_rules(self, body: Obj) -> None:
        try:
            images, entrypoints = (
                tuple((str(glob), str(value)) for glob, value in body[name])
                for name in ("images", "entrypoints")
            )
            check_entrypoint_rules(entrypoints)
        except (KeyError, TypeError, ValueError, CoveyError) as error:
            raise BadRequest(f"images and entrypoints must be lists of rules: {error}") from None

        def save() -> None:
            settings = self._directory.settings()
            self._directory.save_settings(replace(settings, images=images, entrypoints=entrypoints))

        async with self._saving:
            try:
                await _FILES.run(save)
            except (OSError, CoveyError) as error:
                raise BadRequest(f"cannot save the rules: {error}") from None
            if self._kubelet:
                self._kubelet.set_image_rules(images, entrypoints)

    async def _stale_pods(self, _body: Obj) -> Obj:
        return {"uids": await self._kubelet.stale_pods() if self._kubelet else []}
