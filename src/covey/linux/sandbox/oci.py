"""Builds a container's OCI runtime configuration, with the defaults of containerd's CRI plugin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from covey.api.objects import Obj
from covey.linux.ids import IdRange
from covey.linux.sandbox.seccomp import no_mount_rules, runtime_default_rules, seccomp_profile
from covey.linux.sandbox.user import SandboxUser

_MASKED_PATHS = (
    *("/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats"),
    *("/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats"),
    *("/sys/devices/virtual/powercap", "/sys/firmware"),
)
_READ_ONLY_PATHS = ("/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger")
#: A rootless container cannot make device nodes, so these are the host's own. Where the container's root is
#: the host's, they are mounted read-only, which allows writes of data but not chmod or chown.
DEVICES = ("/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero")
_MORE_PROC_SETTINGS = ("/proc/driver", "/proc/dynamic_debug", "/proc/mtrr", "/proc/pressure")
_TTY_GID = 5
_CGROUPS = "/sys/fs/cgroup"


@dataclass(frozen=True, slots=True)
class Host:
    """What the configuration depends on, of the machine and of who runs covey."""

    #: As `uname -m` prints it.
    machine: str
    #: Whether the cluster's uid 0 is the host's, which owns the kernel's settings.
    is_root: bool
    #: Whether it mounts cgroups, of either version.
    has_cgroups: bool


@dataclass(frozen=True, slots=True)
class ContainerSpec:
    """The settings that every process of a container starts with."""

    env: Mapping[str, str]
    cwd: str
    hostname: str
    user: SandboxUser
    #: The paths of the namespaces to join, by OCI type. The container gets its own of each other type.
    namespaces: Mapping[str, str]
    read_only: bool = False
    no_new_privileges: bool = False
    default_seccomp: bool = False
    #: None keeps covey's own.
    oom_score_adj: int | None = None
    #: OCI hooks, by stage.
    hooks: Mapping[str, Sequence[Obj]] = field(default_factory=dict)
    #: The file that gets the error output of the latest hook.
    hook_log: str = ""


@dataclass(frozen=True, slots=True)
class Filesystem:
    """A container's root directory, and the OCI mounts on it in order."""

    root: str
    mounts: Sequence[Obj]
    #: The sources of kernel filesystems that were mounted outside, by target. A nested user namespace may
    #: not mount those of namespaces that it has only joined.
    premounted: Mapping[str, str]


def container_config(
    spec: ContainerSpec, filesystem: Filesystem, command: Sequence[str], host: Host, *, terminal: bool
) -> Obj:
    user = spec.user
    kinds = ["mount", "pid", "ipc", "uts", "network", "cgroup", *(["user"] if user.nested else [])]
    linux: Obj = {
        "namespaces": [
            {"type": kind, "path": spec.namespaces[kind]} if kind in spec.namespaces else {"type": kind}
            for kind in kinds
        ],
        "maskedPaths": _MASKED_PATHS,
        "readonlyPaths": _READ_ONLY_PATHS + (DEVICES + _MORE_PROC_SETTINGS if host.is_root else ()),
    }
    if user.nested:
        linux |= {"uidMappings": _mappings(user.uid_map), "gidMappings": _mappings(user.gid_map)}
    if rules := _seccomp_rules(spec, host):
        linux["seccomp"] = seccomp_profile(rules, host.machine)
    hooks, read_only = spec.hooks, spec.read_only
    if hooks:
        from covey.linux.sandbox.hooks import hooks_for_crun

        by_hook = read_only and "createContainer" in hooks and user.hooks_can_mount
        hooks = hooks_for_crun(hooks, spec.hook_log, filesystem.root if by_hook else None)
        read_only = read_only and not by_hook
    return {
        "ociVersion": "1.0.2",
        **({} if "uts" in spec.namespaces else {"hostname": spec.hostname}),
        "process": process_config(spec, command, terminal=terminal),
        "root": {"path": filesystem.root, "readonly": read_only},
        "mounts": [*_kernel_mounts(user, filesystem, host), *filesystem.mounts],
        **({"hooks": hooks} if hooks else {}),
        "linux": linux,
    }


def process_config(spec: ContainerSpec, command: Sequence[str], *, terminal: bool) -> Obj:
    """The settings of the container's command, or of one that `exec` adds."""
    user, identity = spec.user, spec.user.identity
    groups = [identity.gid, *filter(user.has_gid, identity.groups)]
    # None are inheritable or ambient, so a user other than root gains them only from a program's file.
    capabilities = [f"CAP_{name}" for name in sorted(identity.capabilities)]
    env = {"TERM": "xterm", **spec.env} if terminal else spec.env
    return {
        "args": list(command),
        "env": [f"{name}={value}" for name, value in env.items()],
        "cwd": spec.cwd,
        "terminal": terminal,
        "user": {"uid": identity.uid, "gid": identity.gid, "additionalGids": groups, "umask": 0o022},
        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        "noNewPrivileges": spec.no_new_privileges,
        **({} if spec.oom_score_adj is None else {"oomScoreAdj": spec.oom_score_adj}),
    }


def mount_entry(target: str, kind: str, source: str, *options: str) -> Obj:
    return {"destination": target, "type": kind, "source": source, "options": list(options)}


def _kernel_mounts(user: SandboxUser, filesystem: Filesystem, host: Host) -> list[Obj]:
    inert = ("nosuid", "noexec", "nodev")
    terminals = ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]
    if user.has_gid(_TTY_GID):
        terminals.append(f"gid={_TTY_GID}")

    def of_namespace(target: str, kind: str, *options: str) -> Obj:
        if source := filesystem.premounted.get(target):
            return mount_entry(target, "bind", source, "rbind", *inert, *options)
        return mount_entry(target, kind, kind, *inert, *options)

    # A container with limits brings its own. Any other sees covey's cgroup, whose limits do hold for it.
    lacks_cgroups = host.has_cgroups and all(each["destination"] != _CGROUPS for each in filesystem.mounts)
    return [
        of_namespace("/proc", "proc"),
        mount_entry("/dev", "tmpfs", "tmpfs", "nosuid", "strictatime", "mode=755", "size=65536k"),
        mount_entry("/dev/pts", "devpts", "devpts", *terminals),
        of_namespace("/dev/mqueue", "mqueue"),
        of_namespace("/sys", "sysfs", "ro"),
        *([mount_entry(_CGROUPS, "cgroup", "cgroup", "ro", *inert)] if lacks_cgroups else ()),
    ]


def _seccomp_rules(spec: ContainerSpec, host: Host) -> list[Obj]:
    capabilities = spec.user.identity.capabilities
    rules = runtime_default_rules(capabilities) if spec.default_seccomp else []
    # Under the host's root, only read-only mounts protect the kernel's settings, so forbid remounting.
    return rules + no_mount_rules() if host.is_root and "SYS_ADMIN" in capabilities else rules


def _mappings(ranges: list[IdRange]) -> list[Obj]:
    return [{"containerID": inside, "hostID": outside, "size": length} for inside, outside, length in ranges]
