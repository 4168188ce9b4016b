"""Faults that end by themselves, make other faults, or cannot be kept in force."""

import os
import shlex

import pytest

from covey import Cluster
from tests.support.command import covey
from tests.support.manifests import stateful_set
from tests.support.programs import program
from tests.support.waiting import until


def test_equal_faults_end_alone(cluster, shell):
    lasting = cluster.faults.partition("db-0", "db-1")
    brief = covey(
        "fault", "partition", "db-0", "db-1", "--for", "300ms", "--dir", cluster.dir
    ).stdout.split()[0]
    assert brief != lasting.id
    until(lambda: cluster.faults.list() == [lasting])
    client = shell("db-0")
    assert client("outcome(connect, 'one', 8080, 0.3)") == "TimeoutError"
    covey("fault", "heal", lasting.id, "--dir", cluster.dir)
    assert client("outcome(connect, 'one')") is None


def test_random_does_what_it_prints_and_its_command_replays_it(cluster):
    printed = covey(
        "fault", "random", "app=db", "--interval", "1s", "--for", "5s", "--dir", cluster.dir
    ).stdout
    _, _, *steps, replay = printed.splitlines()
    planned, seen = [step.split(None, 1)[1] for step in steps], {}

    def is_over():
        faults = cluster.faults.list()
        seen.update({int(f.id.split("-")[2]): f.description for f in faults if f.id.count("-") == 2})
        return not faults

    until(is_over)
    assert len(planned) == 5
    assert seen, printed
    assert seen.items() <= set(enumerate(planned)), printed
    cluster.wait("statefulset/db")
    again = covey(*shlex.split(replay.partition(": covey")[2]), "--dir", cluster.dir).stdout
    assert again.splitlines()[1:] == printed.splitlines()[1:]


def test_healing_random_ends_its_step(cluster):
    with cluster.faults.random("app=db", seed=1, kinds=["pause"], interval="1h") as whole:
        (step,) = (fault for fault in cluster.faults.list() if fault != whole)
        with pytest.raises(Cluster.Error, match="heal that instead"):
            step.heal()
    assert cluster.list("faults") == []
    assert cluster.exec(step.description.split()[1], "echo", "runs").stdout == "runs\n"
    with pytest.raises(Cluster.Error, match="'disk' cannot be drawn for these pods"):
        cluster.faults.random("app=db", kinds="kill,disk")


def test_a_replaced_pod_waits_while_nft_cannot_cut_it_off(tmp_path, monkeypatch):
    broken, nft = tmp_path / "broken", tmp_path / "nft"
    fail = f"if test -e {broken}; then echo out of order >&2; exit 1; fi"
    nft.write_text(f'#!/bin/sh\n{fail}\nexec {program("nft")} "$@"\n')
    nft.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with Cluster(offline=True) as cluster:
        cluster.apply(stateful_set("db", 2))
        cluster.wait()
        cluster.faults.partition("db-0", "db-1")
        broken.touch()
        cluster.delete("db-1", force=True)
        until(lambda: "network is not ready" in cluster.why("statefulset/db"))
        until(lambda: "out of order" in covey("fault", "list", "--dir", cluster.dir).stdout)
        assert "waiting" in cluster.get("db-1")["status"]["containerStatuses"][0]["state"]
        broken.unlink()
        cluster.wait()
        assert "not in force" not in covey("fault", "list", "--dir", cluster.dir).stdout
