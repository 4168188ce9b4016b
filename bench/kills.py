"""Kills a cluster at random moments while clients write, and checks that no acknowledged write is lost."""

import asyncio
import itertools
import os
import random
import signal
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.results import Check
from covey.api.errors import Unavailable
from covey.api.objects import Key, name_of
from covey.api.resources import CONFIG_MAPS
from covey.api.selectors import Scope
from covey.api.verbs import PatchType, WriteOptions
from covey.client.http import HttpClient
from covey.embedded.connection import client_for
from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher import ClusterProcess

_WRITERS, _NAMES_EACH = 8, 4
_LONGEST_SECONDS = 0.05
_WRITE = WriteOptions(field_manager="kills")


@dataclass
class History:
    #: By name: the acknowledged value (None once deleted), and then one that was sent but not answered.
    allowed: dict[str, list[str | None]] = field(default_factory=dict)
    acknowledged: int = 0
    lost: int = 0

    def compare(self, stored: dict[str, str]) -> None:
        for name, values in self.allowed.items():
            self.lost += stored.get(name) not in values
            self.allowed[name] = [stored.get(name)]


async def _write(client: HttpClient, history: History, writer: int, seed: float, busy: asyncio.Event) -> None:
    chance = random.Random(seed)
    with suppress(Unavailable):
        for count in itertools.count():
            key = Key("default", f"w{writer}-{chance.randrange(_NAMES_EACH)}")
            values = history.allowed.setdefault(key.name, [None])
            value = None if values[0] and chance.random() < 0.25 else f"{seed}/{count}"
            values.append(value)
            if value is None:
                await client.delete(CONFIG_MAPS, key)
            else:
                # The padding spreads an object over several pages, and makes checkpoints frequent.
                data = {"value": value, "padding": "x" * chance.randrange(40_000)}
                body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": key._asdict(), "data": data}
                await client.patch(CONFIG_MAPS, key, body, PatchType.APPLY, options=_WRITE)
            del values[0]
            history.acknowledged += 1
            busy.set()


async def kill_repeatedly(path: Path, kills: int, seed: int) -> History:
    """Each start also recovers from the last kill. The seed fixes the writes and the delays."""
    directory, history, chance = ClusterDirectory.at(path), History(), random.Random(seed)
    for remaining in reversed(range(kills + 1)):
        with closing(ClusterProcess(directory, {"simulate": True, "offline": True, "nodes": 0})) as cluster:
            cluster.wait_until_serving()
            async with client_for(directory) as client, asyncio.TaskGroup() as group:
                listed = (await client.list(CONFIG_MAPS, Scope("default"))).items
                history.compare({name_of(each): each["data"].get("value") for each in listed})
                if remaining:
                    busy = asyncio.Event()
                    for writer in range(_WRITERS):
                        group.create_task(_write(client, history, writer, chance.random(), busy))
                    await asyncio.wait_for(busy.wait(), 60)
                    await asyncio.sleep(chance.uniform(0, _LONGEST_SECONDS))
                    os.kill(int(directory.pid_file.read_text()), signal.SIGKILL)
    return history


async def kills(count: int = 1000) -> list[Check]:
    with TemporaryDirectory(prefix="bench-") as scratch:
        history = await kill_repeatedly(Path(scratch, "cluster"), count, seed=0)
    found = f"{history.lost} of {history.acknowledged:,} lost"
    work = f"Acknowledged writes, over {count:,} kills at random moments"
    return [Check(work, found, "none lost", not history.lost)]
