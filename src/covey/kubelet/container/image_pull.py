"""Pulls a container's image with back-off, and reports progress in its status and in events."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from itertools import count

from covey.api.objects import Obj
from covey.api.resources import SECRETS, SERVICE_ACCOUNTS
from covey.api.well_known import HOST_IMAGE
from covey.images.errors import PULL_FAILED, ImageError
from covey.images.image import Image
from covey.kubelet.container.host_image import host_image
from covey.kubelet.container.image_rules import map_image, unmatched_note
from covey.kubelet.pod.inputs import service_account_of
from covey.kubelet.pod.state import PodState
from covey.reconcile.workqueue import backoff

_PROGRESS_SECONDS = 1.0


async def ensure_image(state: PodState, container: Obj, set_waiting: Callable[[str, str], None]) -> Image:
    """Returns the container's image, retrying until it succeeds or is cancelled, like EnsureImageExists."""
    reference, entrypoint = map_image(container["image"], state.deps.config)
    if reference == HOST_IMAGE:
        return host_image(state.deps.config.host_path, entrypoint)
    record = partial(state.record, container=container["name"])
    for failures in count(1):
        try:
            return await _pull(state, reference, container, set_waiting)
        except ImageError as error:
            cause = error.message + unmatched_note("--image", container["image"], state.deps.config.image_map)
            record("Failed", f'Failed to pull image "{reference}": {cause}', warning=True)
            set_waiting(error.reason, cause)
            delay = backoff(failures, first=10, most=300)
            await asyncio.sleep(5)
            if error.reason == PULL_FAILED:
                message = f'Back-off pulling image "{reference}"'
                record("BackOff", message)
                set_waiting("ImagePullBackOff", f"{message}: {error.reason}: {cause}")
                await asyncio.sleep(delay - 5)
    raise AssertionError("unreachable")


async def _pull(
    state: PodState, reference: str, container: Obj, set_waiting: Callable[[str, str], None]
) -> Image:
    started_at, shown_at = time.monotonic(), None
    policy = container.get("imagePullPolicy", "IfNotPresent")
    record = partial(state.record, container=container["name"])

    def on_progress(text: str) -> None:
        nonlocal shown_at
        if shown_at is None:
            record("Pulling", f'Pulling image "{reference}"')
        if shown_at is None or time.monotonic() - shown_at >= _PROGRESS_SECONDS:
            shown_at = time.monotonic()
            set_waiting("ContainerCreating", text)

    image = await state.deps.images.ensure(reference, policy, _pull_secrets(state), on_progress)
    if shown_at is None:
        record("Pulled", f'Container image "{reference}" already present on machine')
    else:
        record("Pulled", f'Successfully pulled image "{reference}" in {time.monotonic() - started_at:.3f}s')
    return image


def _pull_secrets(state: PodState) -> list[Obj]:
    """Returns the pod's imagePullSecrets or, if it names none, those of its ServiceAccount."""
    lookup = state.inputs().lookup
    account = lookup(SERVICE_ACCOUNTS, service_account_of(state.pod)) or {}
    named = state.pod["spec"].get("imagePullSecrets") or account.get("imagePullSecrets", ())
    secrets = {entry["name"]: lookup(SECRETS, entry["name"]) for entry in named if entry.get("name")}
    if missing := [name for name, secret in secrets.items() if secret is None]:
        message = f"Unable to retrieve some image pull secrets ({', '.join(missing)})"
        state.record("FailedToRetrieveImagePullSecret", message, warning=True)
    return [secret for secret in secrets.values() if secret is not None]
