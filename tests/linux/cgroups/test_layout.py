import subprocess

import pytest

from covey.embedded.cgroup_check import describe
from covey.linux.cgroups import host
from covey.linux.cgroups.layout import ROOT, choose_layout, own_directories

UNIFIED = f"30 24 0:26 / {ROOT} rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
HYBRID = f"""\
30 24 0:26 / {ROOT} ro - tmpfs tmpfs ro,mode=755
31 30 0:27 / {ROOT}/unified rw - cgroup2 cgroup2 rw
32 30 0:28 / {ROOT}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 30 0:29 /docker/a {ROOT}/memory rw - cgroup cgroup rw,memory
34 30 0:30 /other {ROOT}/pids rw - cgroup cgroup rw,pids
"""
USER = "/user.slice/user-1000.slice"
APPS = f"{USER}/user@1000.service/app.slice"
SCOPE = f"{APPS}/covey-1-2-ab.scope"


@pytest.mark.parametrize(
    ("own", "files", "writable", "parent", "controllers"),
    [
        (
            f"{SCOPE}/supervisor",
            {f"{SCOPE}/cgroup.controllers": "cpu memory pids"},
            True,
            SCOPE,
            "memory cpu pids",
        ),
        (f"{SCOPE}/supervisor", {f"{SCOPE}/cgroup.controllers": "memory pids"}, True, SCOPE, "memory pids"),
        # A login shell's scope is root's; a terminal's is writable, but covey did not make it.
        (f"{USER}/session-1.scope", {f"{USER}/session-1.scope/cgroup.controllers": "memory"}, False, "", ""),
        (f"{APPS}/vte.scope", {f"{APPS}/vte.scope/cgroup.controllers": "memory"}, True, "", ""),
        (
            f"{APPS}/covey-9-9-ab.scope/supervisor",
            {f"{APPS}/covey-9-9-ab.scope/cgroup.controllers": "memory"},
            True,
            "",
            "",
        ),
        # The root cgroup may hold processes and pass controllers on. A container's root only looks like it.
        ("/", {"/cgroup.subtree_control": "memory io"}, True, "", "memory"),
        ("/", {"/cgroup.subtree_control": "memory io"}, False, "", ""),
        ("/", {"/cgroup.controllers": "memory", "/cgroup.subtree_control": ""}, True, "", ""),
    ],
)
def test_version_2(own, files, writable, parent, controllers):
    directories = own_directories(f"0::{own}\n", UNIFIED)
    layout = choose_layout(
        "covey-1-2", directories, lambda path: files.get(path.removeprefix(ROOT), ""), lambda _: writable
    )
    assert (layout.version, layout.parents) == (2, dict.fromkeys(controllers.split(), ROOT + parent))
    assert layout.in_own_scope == (parent == SCOPE)


def test_version_1_uses_each_hierarchy_in_which_its_own_cgroup_is_mounted_and_writable():
    own = own_directories("3:pids:/docker/a\n2:memory:/docker/a/b\n1:cpu,cpuacct:/\n0::/\n", HYBRID)
    assert own == {"memory": f"{ROOT}/memory/b", "cpu,cpuacct": f"{ROOT}/cpu,cpuacct"}
    layout = choose_layout("covey-1-2", own, str, lambda path: "memory" in path)
    assert (layout.version, layout.parents) == (1, {"memory": f"{ROOT}/memory/b"})
    assert layout.mount_points == {"memory": f"{ROOT}/memory", "cpu": f"{ROOT}/cpu,cpuacct"}


def test_a_cgroup_outside_the_cgroup_namespace_is_not_used():
    assert own_directories("0::/../sibling\n", UNIFIED) == {}


@pytest.mark.parametrize(
    ("scope", "output"), [(["env", "A=in a scope"], "in a scope"), (["false", "--"], "bare")]
)
def test_a_command_runs_without_a_scope_if_systemd_refuses(scope, output, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "scope_command", lambda _: scope)
    command = host.in_scope(tmp_path, ["printenv", "A"])
    assert (
        subprocess.check_output(command, env={"A": "bare", "PATH": "/usr/bin:/bin"}, text=True)
        == f"{output}\n"
    )


def test_only_the_clusters_own_cgroups_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "ROOT", str(tmp_path / "cgroup"))
    name = host.cgroup_name(tmp_path)
    own, *others = tmp_path / "cgroup" / name, tmp_path / "cgroup" / "covey-9-9", tmp_path / name
    for directory in (own, *others):
        (directory / "pod").mkdir(parents=True)
    host.record_cgroups(tmp_path, [own, *others])
    host.remove_recorded_cgroups(tmp_path)
    assert [path.exists() for path in (own, *others)] == [False, True, True]


def test_doctor_says_what_is_in_force():
    assert describe("2", ["memory", "cpu", "pids"]) == ("limits, by cgroup v2", "", "")
    assert describe("2", ["memory", "pids"])[1] == "cpu limits are shown to containers but not enforced"
    assert "watches memory itself" in describe("", [])[1]
