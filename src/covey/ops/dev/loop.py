"""Builds, applies and restarts after each save.

watchfiles only wakes the loop. What has changed is the difference between two scans, so an event that is
late, repeated or lost does no harm.
"""

import asyncio
import os
import time
from collections.abc import Sequence, Set
from contextlib import suppress
from functools import partial
from pathlib import Path

import watchfiles

from covey.api.errors import CoveyError
from covey.api.manifest.parse import Document
from covey.api.objects import Obj, uid_of
from covey.api.resources import PODS
from covey.client.interface import Client
from covey.ops.apply import apply
from covey.ops.cluster_reader import read_cluster
from covey.ops.dev import planner
from covey.ops.dev.build import run_build
from covey.ops.dev.planner import Identity, Watch
from covey.ops.dev.scan import Scan, Scanner, remove_bytecode
from covey.ops.lookup import find_object, resolve_reference
from covey.ops.manifest_files import read_manifests
from covey.ops.names import display_name
from covey.ops.pod_logs import OnLine
from covey.ops.readiness import WORKLOADS, top_level_workloads
from covey.ops.restart import delete_pods, live_pods, refusal, unfinished_pods

_QUIET_SECONDS, _MAX_QUIET_WAITS = 0.1, 50
_RESCAN_SECONDS = 2  # for what inotify misses, such as a watched folder that was replaced
_MAX_BUILDS = 6
_SLOW_STOP_SECONDS = 2


class DevLoop:
    def __init__(
        self,
        manifests: Sequence[str],
        watches: Sequence[Watch],
        build: str | None,
        namespace: str,
        cluster_dir: Path,
    ) -> None:
        """Call this before the first apply, so that no save after it is missed."""
        self._manifests, self._watches, self._build, self._namespace = manifests, watches, build, namespace
        self._scanner = Scanner(manifests, watches, cluster_dir)
        self._seen = self._scanner.scan()
        self._applied = self._seen.manifests
        self._objects = self._identities(read_manifests(manifests))
        #: The watches that have changed since their last restart. They outlast a failed build.
        self._due: set[Watch] = set()
        self._streaks: dict[str, int] = {}
        self._woken = asyncio.Event()
        self._tasks = asyncio.TaskGroup()
        self._show: OnLine = lambda source, line: None

    async def run(self, client: Client, show: OnLine) -> None:
        self._show = show
        paths = [*self._manifests, *(watch.path for watch in self._watches)]
        folders = {path for path in map(os.path.realpath, paths) if os.path.isdir(path)}
        # An editor replaces a file, and a watch on the file itself would go with the old one.
        parents = {os.path.dirname(p) for p in (*self._seen.manifests, *map(os.path.realpath, paths))}
        async with self._tasks as group:
            group.create_task(self._wake_on_events(folders, recursive=True))
            group.create_task(self._wake_on_events(set(filter(os.path.isdir, parents)), recursive=False))
            await self._named_workloads(client, self._watches)  # reports a misspelt name now
            self._say(f"watching {', '.join(dict.fromkeys(paths))}")
            while True:
                self._woken.clear()
                await self._act_on_changes(client)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RESCAN_SECONDS):
                        await self._woken.wait()

    async def _wake_on_events(self, folders: set[str], *, recursive: bool) -> None:
        if not folders:
            return
        try:
            async for _ in watchfiles.awatch(
                *folders,
                watch_filter=lambda _, path: not self._scanner.is_skipped(path),
                debounce=50,
                step=20,
                recursive=recursive,
                ignore_permission_denied=True,
            ):
                self._woken.set()
        except* (OSError, RuntimeError) as failures:
            self._say(f"Warning: {failures.exceptions[0]}; looking for changes every {_RESCAN_SECONDS} s")

    async def _act_on_changes(self, client: Client) -> None:
        saved = planner.touched(self._seen.sources, (scan := await self._scan_when_quiet()).sources)
        await self._note(scan, saved)
        built = bool(saved) and await self._build_until_settled(saved)
        if self._seen.manifests != self._applied:
            self._applied = self._seen.manifests
            await self._apply(client)
        if built:
            try:
                await self._restart(client)
            except CoveyError as error:
                self._say(f"error: {error}")

    async def _scan_when_quiet(self) -> Scan:
        last = self._seen
        for _ in range(_MAX_QUIET_WAITS):
            scan = await asyncio.to_thread(self._scanner.scan)
            if scan == last:
                break
            last = scan
            await asyncio.sleep(_QUIET_SECONDS)
        return last

    async def _note(self, scan: Scan, changed: set[str]) -> None:
        self._due |= {w for w in self._watches if changed & (scan.members[w] | self._seen.members[w])}
        self._seen = scan
        await asyncio.to_thread(remove_bytecode, changed)

    async def _build_until_settled(self, saved: set[str]) -> bool:
        """Build, and again if a file may have been saved meanwhile. Returns whether the last build passed."""
        if self._build is None:
            return True
        for _ in range(_MAX_BUILDS):
            self._say(f"running {self._build}")
            code = await run_build(self._build, partial(self._show, "build"), self._tasks)
            scan = await self._scan_when_quiet()
            changed = planner.rewritten(self._seen.sources, scan.sources)
            await self._note(scan, changed)
            self._streaks = planner.count_streaks(self._streaks, changed)
            if not (doubtful := planner.possible_saves(self._streaks, saved)):
                break
            self._say(f"{os.path.relpath(min(doubtful))} changed during the build")
        else:
            self._say(f"Warning: stopped after {_MAX_BUILDS} builds; have git ignore what the build writes")
        if code:
            self._say(f"error: the build exited with code {code}, so the pods keep running")
        return code == 0

    async def _apply(self, client: Client) -> None:
        try:
            documents = await asyncio.to_thread(read_manifests, self._manifests)
            outcomes = await apply(client, documents, self._namespace, lambda t: self._say(f"Warning: {t}"))
        except CoveyError as error:
            self._say(f"error: {error}")
            return
        self._say("\n".join(str(each) for each in outcomes if each.changed) or "no object has changed")
        before, self._objects = self._objects, self._identities(documents)
        for name in sorted(each.describe(self._namespace) for each in before - self._objects):
            self._say(f"Warning: {name} has left the manifests, and stays in the cluster until you delete it")

    async def _restart(self, client: Client) -> None:
        chosen = await self._named_workloads(client, sorted(self._due))
        state = await read_cluster(client, WORKLOADS)
        if any(not watch.workload for watch in self._due):
            for obj in top_level_workloads(state):
                if any(map(planner.has_host_container, unfinished_pods(obj, state))):
                    chosen.append(obj)
        allowed = []
        for obj in {uid_of(obj): obj for obj in chosen}.values():
            if reason := refusal(obj, state):
                self._say(f"Warning: cannot restart {display_name(obj)}: {reason}")
            else:
                allowed.append(obj)
        lines = await delete_pods(client, allowed, state)
        self._due.clear()
        self._say("\n".join(lines) or "no pod to restart")
        if deleted := {uid_of(pod) for obj in allowed for pod in live_pods(obj, state)}:
            self._tasks.create_task(self._report_slow_stops(client, deleted))

    async def _report_slow_stops(self, client: Client, uids: Set[str]) -> None:
        await asyncio.sleep(_SLOW_STOP_SECONDS)
        with suppress(CoveyError):
            pods = (pod for pod in (await client.list(PODS)).items if uid_of(pod) in uids)
            self._say(planner.slow_to_stop(pods, time.time()))

    async def _named_workloads(self, client: Client, watches: Sequence[Watch]) -> list[Obj]:
        found = []
        for watch in (watch for watch in watches if watch.workload):
            try:
                resource, key = await resolve_reference(client, watch.workload, self._namespace)
                if resource not in WORKLOADS:
                    raise CoveyError(f"{watch.workload} has no pods of its own")
                wanted = Identity(resource.kind, key.name, key.namespace)
                for namespace in planner.namespaces_of(wanted, self._objects):
                    found.append((await find_object(client, watch.workload, namespace))[1])
            except CoveyError as error:  # a later save of the manifests may add it
                self._say(f"error: --watch {watch.path}: {error}")
        return found

    def _identities(self, documents: Sequence[Document]) -> set[Identity]:
        return {Identity.of(document.obj, self._namespace) for document in documents}

    def _say(self, text: str) -> None:
        for line in text.splitlines():
            self._show("dev", line)
