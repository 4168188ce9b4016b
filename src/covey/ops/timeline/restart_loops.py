"""Follows each container's crashes by its pod's name, and so across the pods that a LeaderWorkerSet replaces.

A pod's status cannot tell this: a new pod has no restarts, and its times are in whole seconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from covey.api import lws_labels
from covey.api.objects import Obj, controller_of, is_terminating, labels_of, uid_of
from covey.api.pods import all_containers
from covey.api.well_known import REVISION_HASH

_OBSERVED = frozenset(("Created", "Started", "Exited", "Failed", "Deleted"))
_MAX_TRACKED = 1000
#: As in the kubelet's back-off, a run this long starts the count again.
_RESET_SECONDS = 600
#: How long a loop outlives its pod, which is normally about to be replaced.
_LINGER_SECONDS = 60
#: `--wait` does not hold out for a container whose runs are longer than this.
_MAX_AWAITED_RUN_SECONDS = 30


@dataclass(slots=True)
class RestartLoop:
    """A container's crashes in a row. `uid`, `restart_count`, the exit and `ran_for` are the last one's."""

    namespace: str
    pod: str
    container: str
    workload: str
    template: str
    uid: str
    restart_count: int
    exit_code: int
    reason: str
    crashed_at: float
    crashes: int
    ran_for: float
    #: The longer of the last two runs.
    longest_run: float
    #: When the loop counts as over, if the container is running or its pod is gone.
    over_at: float | None = None

    def __str__(self) -> str:
        how = "" if self.reason in ("", "Error", "Completed") else f" ({self.reason})"
        often = f", {self.crashes} times in a row" if self.crashes > 1 else ""
        return (
            f"container {self.container} of pod {self.pod} exited with code {self.exit_code}{how} "
            f"after running for {self.ran_for:.1f} s{often}"
        )

    @property
    def is_in_group(self) -> bool:
        return self.workload.startswith("leaderworkerset/")

    def culprit_first(self) -> tuple[int, float]:
        """A sort key. A container that brings others down crashes before them, each time."""
        return -self.crashes, self.crashed_at

    def is_over(self, now: float) -> bool:
        return self.over_at is not None and self.over_at <= now

    def delays_wait(self, since: float) -> bool:
        """Whether a wait that began at `since` must see the container outlast its earlier runs."""
        return (self.crashes > 1 or self.crashed_at > since) and self.longest_run <= _MAX_AWAITED_RUN_SECONDS


class RestartLoops:
    def __init__(self) -> None:
        self._loops: dict[tuple[str, str], dict[str, RestartLoop]] = {}
        #: By pod UID and container.
        self._started_at: dict[str, dict[str, float]] = {}

    def current(self, now: float) -> Iterator[RestartLoop]:
        return (loop for loops in self._loops.values() for loop in loops.values() if not loop.is_over(now))

    def observe(self, entry: Obj, pod: Obj) -> None:
        """Takes in one of the pod's timeline entries."""
        if entry["type"] not in _OBSERVED:
            return
        loops, now = self._loops.get((entry["namespace"], entry["name"]), {}), entry["time"]
        match entry["type"]:
            case "Started":
                self._started_at.setdefault(entry["uid"], {})[entry["container"]] = now
                _drop_outdated(loops, pod, now)
                if loop := loops.get(entry["container"]):
                    loop.over_at = now + min(loop.longest_run * 1.25 + 0.5, _RESET_SECONDS)
            case "Exited":
                self._on_exit(entry, pod, loops)
            case "Failed" if entry["reason"]:  # the kubelet stopped it, so the exit code says little
                for loop in loops.values():
                    loop.reason = entry["message"].partition(": ")[2].strip()
            case "Created":
                _drop_outdated(loops, pod, now)
                for loop in loops.values():
                    loop.over_at = None
            case "Deleted":
                self._started_at.pop(entry["uid"], None)
                for loop in loops.values():
                    loop.over_at = loop.over_at if loop.is_over(now) else now + _LINGER_SECONDS

    def forget(self, namespace: str, workload: str) -> None:
        """A new workload of this name starts with a clean record."""
        for key, loops in list(self._loops.items()):
            if key[0] == namespace and any(loop.workload == workload for loop in loops.values()):
                del self._loops[key]

    def _on_exit(self, entry: Obj, pod: Obj, loops: dict[str, RestartLoop]) -> None:
        name, now, code = entry["container"], entry["time"], entry.get("exitCode")
        started_at = self._started_at.get(entry["uid"], {}).pop(name, None)
        was_killed = is_terminating(pod) or (code == 137 and entry.get("faults"))
        if started_at is None or code is None or was_killed:
            return
        if code == 0 and (entry.get("init") or pod["spec"].get("restartPolicy", "Always") != "Always"):
            loops.pop(name, None)
            return
        ran_for = now - started_at
        before = loops.get(name) if ran_for < _RESET_SECONDS else None
        key = entry["namespace"], entry["name"]
        loops[name] = RestartLoop(
            *key,
            container=name,
            workload=entry["workload"],
            template=_template(pod),
            uid=entry["uid"],
            restart_count=entry["restartCount"],
            exit_code=code,
            reason=entry["reason"],
            crashed_at=now,
            crashes=before.crashes + 1 if before else 1,
            ran_for=ran_for,
            longest_run=max(ran_for, before.ran_for if before else 0),
        )
        self._loops[key] = self._loops.pop(key, loops)
        if len(self._loops) > _MAX_TRACKED:
            del self._loops[next(iter(self._loops))]


def _drop_outdated(loops: dict[str, RestartLoop], pod: Obj, now: float) -> None:
    for name, loop in list(loops.items()):
        if loop.template != _template(pod) or (loop.is_over(now) and loop.uid != uid_of(pod)):
            del loops[name]


def _template(pod: Obj) -> str:
    """Equal for two pods of one name if the second would run what the first did."""
    labels = labels_of(pod)
    revision = controller_of(pod) and (labels.get(lws_labels.REVISION) or labels.get(REVISION_HASH))
    return " ".join([revision or uid_of(pod), *(each.get("image", "") for each in all_containers(pod))])
