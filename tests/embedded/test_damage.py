"""Damage to a cluster's directory, and commands that meet in one. None of it costs data."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from covey.api.errors import CoveyError
from covey.apiserver.local_client import open_local_client
from covey.embedded.directory import ClusterDirectory
from covey.embedded.launcher import ClusterProcess, stop_cluster
from covey.embedded.run_cluster import _open_client
from covey.embedded.settings import Settings
from covey.embedded.virtual_nodes import register_nodes
from tests.support.command import covey, process_tree, survivors
from tests.support.data import fill, is_whole, make_deep
from tests.support.waiting import until

SIMULATE = {"simulate": True, "offline": True}


@pytest.fixture
def directory(tmp_path):
    directory = ClusterDirectory.at(tmp_path / "cluster")
    directory.prepare()
    return directory


def zero_a_page(path):
    with open(path, "r+b") as file:
        file.seek(-4096, 2)
        file.write(bytes(4096))


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: path.unlink(), "it is missing"),
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: path.write_bytes(b"junk" * 2000), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:8192]), "malformed"),
        (zero_a_page, ""),
        (run_sql("PRAGMA user_version = 0"), "it holds no cluster"),
        (run_sql("UPDATE objects SET body = '[]'"), ""),
    ],
)
async def test_a_damaged_store_is_refused_with_a_way_on(directory, damage, problem):
    async with open_local_client(directory.path) as client:
        assert client.store.revision > 1
    (data := directory.path / "claims/v1/default_data_1").mkdir(parents=True)
    damage(directory.store)
    before = directory.store.exists() and directory.store.read_bytes()
    with pytest.raises(CoveyError, match=f"(?s)store.db is damaged: .*{problem}.*put back a copy"):
        await _open_client(directory).__aenter__()
    assert data.exists()
    assert (directory.store.exists() and directory.store.read_bytes()) == before


def test_a_lost_lock_is_made_again(directory):
    for path in (directory.store, directory.kubeconfig, directory.log):
        path.touch()
    directory.lock_file.unlink()
    with pytest.raises(CoveyError, match="would destroy"):
        ClusterProcess.temporary(SIMULATE, directory.path)
    directory.prepare()
    assert directory.has_cluster()


async def test_lost_settings_cost_no_node_and_up_reports_unowned_data(directory):
    async with open_local_client(directory.path) as client:
        await register_nodes(client, Settings(nodes=5, address="127.1.1.1"))
    data = fill(directory.path / "claims/v1/default_data_1")
    try:
        done = covey("up", "--dir", directory.path, "--simulate", "--offline", "--detach")
    finally:
        stop_cluster(directory)
    assert "Warning: no claim or pod owns this data" in done.stderr
    assert "claims/v1/default_data_1" in done.stderr
    assert is_whole(data)
    assert directory.settings().nodes == 5


def test_a_path_that_is_too_long_is_named_before_anything_is_made(tmp_path):
    with pytest.raises(CoveyError, match=r"too long.*shorter --dir"):
        ClusterProcess(ClusterDirectory.at(tmp_path.joinpath(*["d" * 99] * 10)), SIMULATE)
    assert not list(tmp_path.iterdir())


def test_a_purge_copes_with_a_deep_claim_and_junk_in_the_lock(directory):
    (claim := directory.path / "claims/v1/deep").mkdir(parents=True)
    make_deep(claim)
    directory.lock_file.write_bytes(b"\xff\xb2\0 junk")
    stop_cluster(directory, purge=True)
    assert not directory.path.exists()


def test_down_stops_a_cluster_that_is_still_starting(directory):
    with closing(ClusterProcess(directory, SIMULATE)) as starting:
        stop_cluster(directory)
        assert not directory.is_running()
        with pytest.raises(CoveyError, match="stopped as it started"):
            starting.wait_until_serving()


def test_a_cluster_whose_directory_is_removed_stops_and_spares_its_successor(directory):
    with closing(ClusterProcess(directory, SIMULATE, temporary=True)) as first:
        first.wait_until_serving()
        process = directory.last_process()
        tree = process_tree(process.pid)
        directory.lock_file.write_bytes(b"\xff junk")
        assert directory.last_process() == process
        shutil.rmtree(directory.path)
        directory.prepare()
        until(lambda: not survivors(tree))
    assert directory.has_cluster()
