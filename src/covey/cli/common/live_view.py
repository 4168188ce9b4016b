"""The live view of `covey up` and `covey status --watch`: logs scroll above the current status table."""

import asyncio
import zlib
from collections.abc import Callable, Coroutine

from rich.console import Console
from rich.live import Live
from rich.text import Text

from covey.api.cluster_state import ClusterState
from covey.api.resources import PODS
from covey.api.terminal_text import printable
from covey.cli.common.status_table import make_console, print_overview, render_within_height
from covey.client.http import HttpClient
from covey.client.pod_streams import LogOptions
from covey.ops.cluster_reader import watch_cluster
from covey.ops.pod_logs import LogFollower, OnLine
from covey.ops.status import OVERVIEW_RESOURCES, Overview
from covey.ops.status_reader import OverviewFollower

_COLOURS = ("cyan", "magenta", "blue", "green", "yellow", "bright_cyan", "bright_magenta", "bright_blue")
_TERMINAL_FRAME, _PIPE_FRAME = 0.05, 0.5  # the minimum seconds between redraws


class _Screen:
    """Collects log lines and status changes, and draws them one frame at a time."""

    def __init__(self, console: Console, height_fraction: float) -> None:
        """The status table takes at most `height_fraction` of the terminal's height."""
        self._console = console
        self._height_fraction = height_fraction
        self._lines: list[Text] = []
        self._overview: Overview | None = None
        self._changed = asyncio.Event()

    def add_line(self, source: str, line: str) -> None:
        colour = _COLOURS[zlib.crc32(source.encode()) % len(_COLOURS)]
        self._lines.append(Text.assemble((f"{source} | ", colour), printable(line)))
        self._changed.set()

    def set_overview(self, latest: Overview) -> None:
        self._overview = latest
        self._changed.set()

    async def run(self) -> None:
        console, drawn = self._console, None
        with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
            while True:
                await self._changed.wait()
                self._changed.clear()
                if self._lines:
                    lines, self._lines = self._lines, []
                    console.print(Text("\n").join(lines), soft_wrap=True)
                if self._overview is not None and self._overview != drawn:
                    drawn = self._overview
                    if console.is_interactive:
                        live.update(
                            render_within_height(console, drawn, int(console.height * self._height_fraction)),
                            refresh=True,
                        )
                    else:
                        print_overview(console, drawn)
                await asyncio.sleep(_TERMINAL_FRAME if console.is_interactive else _PIPE_FRAME)


async def show_live(
    client: HttpClient, *, logs: bool, beside: Callable[[OnLine], Coroutine[None, None, None]] | None = None
) -> None:
    """`beside` runs meanwhile, and shows its own lines among the logs."""
    screen = _Screen(make_console(), 0.7 if logs else 1)
    async with watch_cluster(client, OVERVIEW_RESOURCES) as watcher, asyncio.TaskGroup() as group:
        group.create_task(screen.run())
        if beside:
            group.create_task(beside(screen.add_line))
        log_follower = LogFollower(client, group, LogOptions(), screen.add_line)
        overviews = OverviewFollower(client, screen.set_overview)
        group.create_task(overviews.run())

        def on_change(state: ClusterState) -> None:
            overviews.update(state)
            if logs:
                log_follower.follow_new_containers(state.all(PODS))

        await watcher.until(on_change)
