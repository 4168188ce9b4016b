"""Runs the same pods on Kubernetes with containerd and on covey, and compares all that they see."""

import os
import re
from collections import Counter

import pytest

from covey.api.objects import name_of
from tests.support.command import covey
from tests.support.programs import ROOT
from tests.upstream.node.containers.facts import facts_of
from tests.upstream.node.containers.generated import generate
from tests.upstream.node.containers.image import archives
from tests.upstream.node.containers.known import KNOWN, differences, explain
from tests.upstream.node.containers.running import load_into_containerd, provide_volumes, run_pods
from tests.upstream.node.containers.scenarios import scenarios
from tests.upstream.node.pod_namespace import open_pod_namespace

SEED = os.environ.get("COVEY_TEST_SEED", "1")
DRAWN = 48


def test_the_docs_list_exactly_the_known_differences():
    listed = (ROOT / "docs/containers.md").read_text().partition("## Differences")[2]
    assert set(re.findall(r"^\| (.*?) \|", listed, re.MULTILINE)) - {"Subject", "---"} == set(KNOWN)


@pytest.mark.timeout(900)
async def test_a_container_sees_what_it_does_under_containerd(node_kubeconfig, embedded, tmp_path, capsys):
    for archive in archives():
        load_into_containerd(node_kubeconfig, archive)
        (tmp_path / "image.tar").write_bytes(archive)
        covey("image", "load", tmp_path / "image.tar")
    pods = [*scenarios(), *generate(SEED, DRAWN)]
    for side in ("real", "covey"):
        (tmp_path / side).mkdir()
    on_covey = await run_pods(embedded, pods, tmp_path / "covey")
    async with open_pod_namespace(node_kubeconfig) as real:
        await provide_volumes(real, pods, tmp_path / "real")
        on_real = await run_pods(real, pods, tmp_path / "real")

    compared, found = Counter(), []
    for pod in pods:
        expected, seen = (facts_of(records[name_of(pod)]) for records in (on_real, on_covey))
        compared.update(expected.keys() | seen.keys())
        found += differences(pod, expected, seen)
    unlisted = [
        f"{name_of(d.pod)}: {d.fact}: Kubernetes {d.real!r}, covey {d.covey!r}"
        for d in found
        if not explain(d)
    ]
    with capsys.disabled():
        kinds = len(set(map(explain, found)) - {None})
        print(f"\n{len(pods)} pods, {compared.total()} facts; {len(found)} differ, in {kinds} listed ways")
    assert not unlisted, "\n".join(unlisted)
    assert compared["may ping"] > DRAWN / 2, "too few pods ran observe.sh to its end"
