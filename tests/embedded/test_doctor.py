"""The fix that `doctor` gives fits the host."""

import resource
import subprocess
import sys

import pytest

from covey.embedded import doctor
from tests.support.programs import program


@pytest.mark.parametrize(
    ("installer", "programs", "ids"),
    [
        ("apt-get", "apt-get install crun", "apt-get install uidmap"),
        ("dnf", "dnf install crun", "dnf install shadow-utils"),
        ("pacman", "pacman -S crun", "pacman -S shadow"),
        ("zypper", "zypper install crun", "zypper install shadow"),
    ],
)
def test_packages_are_named_as_the_distribution_names_them(monkeypatch, installer, programs, ids):
    monkeypatch.setattr(doctor, "_which", lambda name: name if name in (installer, "nft") else None)
    monkeypatch.setattr(doctor, "_run_check", lambda name, subject, fix: doctor.CheckResult(subject))
    monkeypatch.setattr("covey.linux.ids.subordinate_ranges", lambda: None)
    fixes = {result.subject: result.fix for result in doctor.run_checks()}
    assert fixes["crun"] == f"Run `sudo {programs}`"
    assert f"`sudo {ids} && " in fixes["subordinate ids"]


def test_a_read_only_proc_sys_is_named_and_not_a_module():
    as_in_docker = 'mount --bind /proc/sys /proc/sys && mount -o remount,bind,ro /proc/sys && exec "$@"'
    check = "from covey.cli.main import create_app; create_app()(['doctor'])"
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", as_in_docker, "sh"]
    done = subprocess.run([*command, sys.executable, "-c", check], capture_output=True, text=True)
    missing = [line for line in done.stdout.splitlines() if line.startswith("MISSING")]
    assert (done.returncode, missing[0].split(":")[0]) == (1, "MISSING pod network"), done
    assert "/proc/sys is read-only" in missing[0]
    assert all("--privileged" in line and "modprobe" not in line for line in missing)


@pytest.mark.parametrize(("limit", "problem"), [(1024, "is 1024, which has room for 112 pods"), (524288, "")])
def test_a_low_descriptor_limit_is_named(monkeypatch, limit, problem):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, limit))
    result = doctor._check_descriptors()
    assert (problem in result.problem, bool(result.problem)) == (True, bool(problem))
