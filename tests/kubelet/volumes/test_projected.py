import asyncio
import os
import threading

import pytest

from covey.kubelet.pod.inputs import PodInputs
from covey.kubelet.volumes import projected
from covey.kubelet.volumes.atomic_writer import MAX_FILES_REWRITTEN, write_payload
from covey.kubelet.volumes.files import FileProjection, projected_files
from covey.kubelet.volumes.projected import ProjectedVolume
from tests.support.waiting import eventually

VOLUME = {"name": "v", "configMap": {"name": "c"}}


def inputs(version, data):
    config_map = {"metadata": {"uid": "u", "resourceVersion": str(version)}, "data": data}
    return PodInputs({}, "", lambda *_: config_map, {})


def inodes(directory):
    return {path.name: path.stat().st_ino for path in directory.glob("[!.]*")}


@pytest.mark.parametrize(("keys", "rewritten"), [(MAX_FILES_REWRITTEN,) * 2, (MAX_FILES_REWRITTEN + 1, 1)])
async def test_a_large_volume_rewrites_only_what_changed(tmp_path, keys, rewritten):
    volume, data = ProjectedVolume(VOLUME, tmp_path, None), {f"k{n}": "old" for n in range(keys)}
    await volume.sync(inputs(1, data), str)
    before = inodes(tmp_path)
    await volume.sync(inputs(2, data | {"k0": "new"}), str)
    assert len(inodes(tmp_path).items() - before.items()) == rewritten
    assert {name: (tmp_path / name).read_text() for name in before} == data | {"k0": "new"}
    assert len(list(tmp_path.glob("..2*"))) == 1


async def test_a_large_update_pauses_and_a_small_one_does_not_wait_for_it(tmp_path, monkeypatch):
    pausing, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr("time.sleep", lambda _: (pausing.set(), go_on.wait(20)))
    large, small = (ProjectedVolume(VOLUME, tmp_path / name, None) for name in ("large", "small"))
    data = {f"k{n}": "old" for n in range(200)}
    await large.sync(inputs(1, data), str)
    await small.sync(inputs(2, {"k": "old"}), str)
    assert not pausing.is_set()  # a pod that is starting is not held up
    update = asyncio.create_task(large.sync(inputs(3, data | {"k0": "new"}), str))
    try:
        await eventually(pausing.is_set)
        await small.sync(inputs(4, {"k": "new"}), str)
        assert [(tmp_path / path).read_text() for path in ("small/k", "large/k0")] == ["new", "old"]
    finally:
        go_on.set()
        await update
    assert (tmp_path / "large/k0").read_text() == "new"


async def test_pods_that_mount_one_config_map_share_the_work(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(projected, "projected_files", lambda *args: calls.append(1) or projected_files(*args))
    volumes = [ProjectedVolume(VOLUME, tmp_path / str(n), None) for n in range(5)]
    for version in (1, 1, 2):
        for volume in volumes:
            await volume.sync(inputs(version, {"k": str(version)}), str)
    assert len(calls) == 2
    assert [path.read_text() for path in tmp_path.glob("*/k")] == ["2"] * 5


def test_a_path_may_be_deeper_than_pythons_recursion_limit(tmp_path):
    deep = "a/" * 1200 + "f"
    write_payload(tmp_path, {deep: FileProjection(b"1", 0o644)}, None)
    assert (tmp_path / deep).read_bytes() == b"1"
    write_payload(tmp_path, {"b": FileProjection(b"2", 0o644)}, None)
    assert sorted(os.listdir(tmp_path))[1:] == ["..data", "b"]
