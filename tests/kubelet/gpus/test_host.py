from contextlib import closing

import pytest

from covey.api.errors import CoveyError
from covey.embedded import doctor
from covey.kubelet.gpus.host import GpuLocks, read_inventory
from tests.support.gpus import StandInHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    with closing(StandInHost(tmp_path, 3)) as host:
        monkeypatch.setenv("COVEY_CDI_DIRS", f"{tmp_path / 'absent'}:{host.file.parent}")
        yield host


def test_only_json_and_yaml_files_are_read(host):
    host.file.with_suffix(".yaml.bak").write_text("{")
    host.file.with_name("folder.json").mkdir()
    assert [str(result.subject) for result in doctor._check_gpus()] == [f"3 GPUs, from {host.file}"]


@pytest.mark.parametrize(("gone", "left"), [("nvidia1", 2), ("libcuda", 0), ("nvidia-cdi-hook", 0)])
def test_a_gpu_whose_files_are_gone_is_left_out_and_doctor_says_why(host, gone, left):
    (host.directory / gone).unlink()
    assert len(read_inventory().gpus) == left
    (note,) = (result for result in doctor._check_gpus() if result.problem)
    assert (note.problem, note.required) == (f"{host.file}: {host.directory / gone} does not exist", False)


def test_a_pod_gets_all_that_it_asks_for_or_holds_none(host):
    gpus, ours, theirs = read_inventory().gpus, GpuLocks(), GpuLocks()
    assert theirs.acquire("t", "pod t", 1, gpus[1:]) == [gpus[1]]
    with pytest.raises(CoveyError, match=r"the host has 3, in use by another covey cluster$"):
        ours.acquire("a", "pod a", 3, gpus)
    assert ours.acquire("b", "pod b", 2, gpus) == [gpus[0], gpus[2]]
    theirs.release("t")
    with pytest.raises(CoveyError, match=r"in use by pod b$"):
        ours.acquire("a", "pod a", 3, gpus)
    ours.release("b")
    assert ours.acquire("a", "pod a", 3, gpus) == list(gpus)
    ours.release("a")
