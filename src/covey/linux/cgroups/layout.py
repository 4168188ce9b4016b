"""Decides where a cluster may make cgroups, from what the host says about covey's own."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass

ROOT = "/sys/fs/cgroup"
CONTROLLERS = ("memory", "cpu", "pids")
#: In its systemd scope, covey runs in this child: a v2 cgroup with processes cannot pass controllers on.
SUPERVISOR = "supervisor"


@dataclass(frozen=True, slots=True)
class Layout:
    #: 2 on a host with only the unified hierarchy; 1 on a legacy or hybrid host.
    version: int
    #: By controller: where a container finds that controller's files.
    mount_points: Mapping[str, str]
    #: By controller: the directory of covey's own cgroup, if covey may make children with limits there.
    parents: Mapping[str, str]
    #: The parent is the scope that covey asked systemd for, so covey may turn its controllers on.
    in_own_scope: bool = False


def own_directories(cgroup: str, mountinfo: str) -> dict[str, str]:
    """The directories of a process's cgroups, from its files of those names in /proc.

    The key is a v1 hierarchy's controllers, such as `cpu,cpuacct`, or "" for v2.
    """
    mounts = {}
    for line in mountinfo.splitlines():
        before, _, after = line.partition(" - ")
        (root, point), (kind, *_, options) = before.split()[3:5], after.split()
        if kind == "cgroup2" and point == ROOT:
            mounts[point] = root, {""}
        elif kind == "cgroup" and posixpath.dirname(point) == ROOT:
            mounts[point] = root, set(options.split(","))
    directories = {}
    for _, names, path in (line.split(":", 2) for line in cgroup.splitlines()):
        for point, (root, controllers) in mounts.items():
            below = posixpath.relpath(path, root)
            if set(names.split(",")) <= controllers and ".." not in f"{path}/{below}".split("/"):
                directories[names] = posixpath.normpath(posixpath.join(point, below))
    return directories


def is_scope_of(name: str, directory: str) -> bool:
    """Whether this cgroup is a systemd scope that was made for the cluster of this name."""
    unit = posixpath.basename(directory)
    return unit.startswith(f"{name}-") and unit.endswith(".scope")


def choose_layout(
    name: str, own: Mapping[str, str], read: Callable[[str], str], writable: Callable[[str], bool]
) -> Layout:
    """Uses only what needs no write to a cgroup that covey did not make. `own` is from `own_directories`."""
    if "" not in own:
        held = {c: names for names in own for c in names.split(",") if c in CONTROLLERS}
        parents = {c: own[names] for c, names in held.items() if writable(own[names])}
        return Layout(1, {c: f"{ROOT}/{names}" for c, names in held.items()}, parents)
    above, leaf = posixpath.split(own[""])
    scoped = leaf == SUPERVISOR and is_scope_of(name, above)
    parent = above if scoped else own[""]
    offered = read(f"{parent}/cgroup.controllers" if scoped else f"{parent}/cgroup.subtree_control").split()
    parents = {c: parent for c in CONTROLLERS if c in offered and writable(parent)}
    return Layout(2, dict.fromkeys(CONTROLLERS, ROOT), parents, scoped)
