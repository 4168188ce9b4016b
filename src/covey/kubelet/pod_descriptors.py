"""Keeps pods from taking the last of covey's file descriptors, without which the API could not say why."""

import resource

from covey.api.errors import CoveyError
from covey.api.objects import Obj, uid_of
from covey.api.pods import is_sidecar

RAISE_THE_LIMIT = (
    "Raise `nofile` in /etc/security/limits.conf and log in again, "
    "or start the container with `--ulimit nofile=524288`"
)
#: A pod holds its namespaces. A container holds its pipes, its root, and handles on it and on crun.
_PER_POD, _PER_CONTAINER = 2, 6
#: For the API's clients, probes, the store, and containers that are starting.
_KEPT_FREE = 128


def room_for_pods(limit: int) -> int:
    """How many pods of one container fit under this `ulimit -n`."""
    return _available(limit) // (_PER_POD + _PER_CONTAINER)


def _available(limit: int) -> int:
    return limit - min(_KEPT_FREE, limit // 4)


def _needed(spec: Obj) -> int:
    sidecars = sum(map(is_sidecar, spec.get("initContainers", ())))
    pause = 1 if spec.get("shareProcessNamespace") else 0
    return _PER_POD + _PER_CONTAINER * (len(spec["containers"]) + sidecars + pause)


class PodDescriptors:
    def __init__(self) -> None:
        self._by_uid: dict[str, int] = {}
        self._total = 0

    def reserve(self, pod: Obj) -> None:
        """Raises CoveyError if the pod must wait for another to end. It is safe to repeat."""
        if uid_of(pod) in self._by_uid:
            return
        limit, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[0], _needed(pod["spec"])
        if self._total + needed > _available(limit):
            raise CoveyError(
                f"covey has no file descriptors for another pod, because `ulimit -Hn` is {limit}. "
                f"{RAISE_THE_LIMIT}"
            )
        self._by_uid[uid_of(pod)] = needed
        self._total += needed

    def release(self, pod_uid: str) -> None:
        self._total -= self._by_uid.pop(pod_uid, 0)


#: Descriptors belong to the process, so there is one count. Use it from the event loop only.
POD_DESCRIPTORS = PodDescriptors()
