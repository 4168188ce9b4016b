import pytest

from covey.linux.cgroups.files import Limits, limit_files
from covey.linux.cgroups.layout import CONTROLLERS, ROOT, Layout
from covey.linux.cgroups.shown import ShownFiles


@pytest.mark.parametrize(
    ("version", "controller", "limits", "values"),
    [
        (2, "memory", Limits(memory=1 << 28), ["268435456", "0"]),
        (2, "memory", Limits(), ["max", "0"]),
        (1, "memory", Limits(memory=1 << 70), ["9223372036854771712"] * 2),
        (2, "cpu", Limits(cpu=1500, cpu_request=1000), ["150000 100000", "100"]),
        (2, "cpu", Limits(cpu=1), ["1000 100000", "1"]),
        (2, "cpu", Limits(cpu_request=10**6), ["max 100000", "10000"]),
        (1, "cpu", Limits(cpu_request=250), ["100000", "-1", "256"]),
        (2, "pids", Limits(pids=9), ["9"]),
    ],
)
def test_limit_files(version, controller, limits, values):
    assert list(limit_files(version, controller, limits).values()) == values


@pytest.mark.parametrize(
    ("delegated", "limits", "real_files", "mounted"),
    [
        ("memory cpu pids", Limits(1, 1), "memory.max cpu.max", []),
        ("memory pids", Limits(memory=1), "memory.max", []),
        ("memory pids", Limits(cpu=1), "memory.max", [""]),
        ("", Limits(memory=1), "memory.max memory.current cgroup.procs", ["/memory.max", "/memory.current"]),
        ("", Limits(memory=1), "cgroup.procs", [""]),
    ],
)
def test_version_2_covers_as_little_as_it_can(delegated, limits, real_files, mounted, tmp_path):
    layout = Layout(2, dict.fromkeys(CONTROLLERS, ROOT), dict.fromkeys(delegated.split(), ROOT))
    shown = ShownFiles(layout, tmp_path, limits, real_files.split())
    shown.write(limits, 0)
    assert list(shown.mounts) == [ROOT + path for path in mounted]
    assert all(source.exists() for source in shown.mounts.values())


def test_a_shown_file_changes_in_place(tmp_path):
    shown = ShownFiles(Layout(2, dict.fromkeys(CONTROLLERS, ROOT), {}), tmp_path, Limits(memory=1000), [])
    shown.write(Limits(memory=1000), 0)
    with (tmp_path / "memory.max").open() as mounted:
        shown.write(Limits(memory=20), 0)
        assert mounted.read() == "20\n"
