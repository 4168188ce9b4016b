"""The store's durability: crashes, a full disk, shared commits and the file's format."""

import asyncio
import resource
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from subprocess import PIPE

import aiohttp
import pytest

from covey.api.errors import CoveyError, Expired, NotFound
from covey.api.objects import Key, name_of, resource_version_of
from covey.api.resources import CONFIG_MAPS, SERVICES
from covey.api.selectors import EVERYTHING
from covey.apiserver.local_client import open_local_client
from covey.store.sqlite_log import FORMAT_VERSION
from tests.apiserver.objects import config_map, service
from tests.support.api import serving
from tests.support.programs import ROOT


async def child(function, directory):
    """Run one of this module's coroutines in a process of its own."""
    code = (
        f"import asyncio, sys, pathlib, {__name__} as m; asyncio.run(m.{function}(pathlib.Path(sys.argv[1])))"
    )
    return await asyncio.create_subprocess_exec(sys.executable, "-c", code, directory, stdout=PIPE, cwd=ROOT)


async def write_until_killed(directory):
    async def write(prefix):
        for number in range(100_000):
            made = await client.create(CONFIG_MAPS, config_map(f"{prefix}{number}"))
            print(name_of(made), resource_version_of(made), flush=True)

    async with open_local_client(directory) as client:
        await asyncio.gather(*map(write, "abcd"))


async def test_every_acknowledged_write_survives_kill_9(tmp_path):
    process = await child("write_until_killed", tmp_path)
    try:
        lines = [await process.stdout.readline() for _ in range(200)]
    finally:
        process.kill()
    lines += (await process.communicate())[0].splitlines(keepends=True)
    acknowledged = {line.split()[0].decode(): int(line.split()[1]) for line in lines if line.endswith(b"\n")}
    async with open_local_client(tmp_path) as client:
        stored = {name_of(obj): resource_version_of(obj) for obj in (await client.list(CONFIG_MAPS)).items}
        assert len(acknowledged) >= 200
        assert acknowledged.items() <= stored.items()
        assert resource_version_of(await client.create(CONFIG_MAPS, config_map("next"))) > max(
            stored.values()
        )


async def fill_the_disk(directory):
    """A limit on file size makes writes fail as on a full disk, and needs no privilege."""

    async def readiness():
        async with aiohttp.request("GET", f"{served.url}/readyz", connector=connector) as response:
            return response.status

    async with (
        open_local_client(directory) as client,
        serving(client, directory) as served,
        aiohttp.TCPConnector(ssl=False) as connector,
    ):
        await client.create(CONFIG_MAPS, config_map("before"))
        seen = []
        since = (await client.list(SERVICES)).revision
        watch = asyncio.create_task(
            client.watch(SERVICES, EVERYTHING, since, lambda _, o: seen.append(name_of(o)))
        )
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, ((directory / "store.db-wal").stat().st_size, limits[1]))
        for writes in (
            [
                client.create(SERVICES, service("lost", clusterIP="10.96.7.7")),
                client.delete(CONFIG_MAPS, Key("default", "before")),
            ],
            # More than SQLite's page cache, so that it fails before the commit.
            [client.create(CONFIG_MAPS, config_map(f"big{n}", a="x" * 900_000)) for n in range(4)],
        ):
            for failure in await asyncio.gather(*writes, return_exceptions=True):
                assert (failure.code, "was not stored" in failure.message) == (507, True)
        assert [name_of(obj) for obj in (await client.list(CONFIG_MAPS)).items] == ["before"]
        assert await readiness() == 503
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        await client.create(SERVICES, service("after", clusterIP="10.96.7.7"))
        assert (seen, await readiness()) == (["after"], 200)
        watch.cancel()


async def test_a_full_disk_fails_the_write_and_loses_nothing(tmp_path):
    assert await (await child("fill_the_disk", tmp_path)).wait() == 0
    async with open_local_client(tmp_path) as client:
        assert [name_of(obj) for obj in (await client.list(SERVICES)).items] == ["after", "kubernetes"]
        assert [name_of(obj) for obj in (await client.list(CONFIG_MAPS)).items] == ["before"]


async def test_revisions_never_go_back_even_after_a_deletion(tmp_path):
    async with open_local_client(tmp_path) as client:
        made = await client.create(CONFIG_MAPS, config_map("a"))
        await client.delete(CONFIG_MAPS, Key("default", "a"))
        last = (await client.list(CONFIG_MAPS)).revision
    async with open_local_client(tmp_path) as client:
        assert (await client.list(CONFIG_MAPS)).revision == last  # and resuming wrote nothing
        with pytest.raises(Expired):
            await client.watch(CONFIG_MAPS, EVERYTHING, resource_version_of(made), print)


async def test_concurrent_writes_share_a_commit_and_are_unseen_until_it(client):
    commits = client.store.commits
    writes = asyncio.gather(*(client.create(CONFIG_MAPS, config_map(f"c{n}")) for n in range(50)))
    await asyncio.sleep(0)
    with pytest.raises(NotFound):
        await client.get(CONFIG_MAPS, Key("default", "c0"))
    await writes
    assert client.store.commits == commits + 1


async def test_a_cancelled_write_harms_no_other(client):
    first, second = (asyncio.create_task(client.create(CONFIG_MAPS, config_map(name))) for name in "ab")
    await asyncio.sleep(0)
    first.cancel()
    assert name_of(await second) == "b"


async def test_churn_does_not_grow_the_files(tmp_path):
    async with open_local_client(tmp_path) as client:
        for number in range(200):  # 40 MB in all
            await client.create(CONFIG_MAPS, config_map(f"c{number}", a="x" * 200_000))
            await client.delete(CONFIG_MAPS, Key("default", f"c{number}"))
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 6_000_000


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_every_released_format_opens(tmp_path, version):
    shutil.copy(Path(__file__).parent / f"fixtures/format-{version}.sqlite", tmp_path / "store.db")
    async with open_local_client(tmp_path) as client:
        (kept,) = (await client.list(CONFIG_MAPS)).items
        assert (name_of(kept), kept["data"], resource_version_of(kept)) == ("kept", {"greeting": "héllo"}, 2)
        assert resource_version_of(await client.create(CONFIG_MAPS, config_map("new"))) > 4


async def test_a_newer_format_is_refused_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = (tmp_path / "store.db").read_bytes()
    with pytest.raises(CoveyError, match=f"has format {FORMAT_VERSION + 1}.*upgrade covey"):
        await open_local_client(tmp_path).__aenter__()
    assert (tmp_path / "store.db").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("store.db", b"no database" * 100, "store.db is damaged: file is not a database"),
        ("credentials.json", b"[", "credentials.json is damaged"),
        ("credentials.json", b'{"format": 99}', "upgrade covey"),
    ],
)
async def test_a_damaged_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CoveyError, match=message):
        await open_local_client(tmp_path).__aenter__()


async def test_a_store_has_one_user_and_private_files(tmp_path):
    async with open_local_client(tmp_path):
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
        with pytest.raises(CoveyError, match="another process is using it"):
            await open_local_client(tmp_path).__aenter__()
