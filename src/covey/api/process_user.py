"""The ids and capabilities of a container's processes."""

from dataclasses import dataclass

DEFAULT_CAPABILITIES = frozenset(
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP "  # noqa: SIM905
    "SETUID SYS_CHROOT".split()
)


ALL_CAPABILITIES = DEFAULT_CAPABILITIES | frozenset(
    "AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK IPC_OWNER LEASE "  # noqa: SIM905
    "LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG SYS_ADMIN SYS_BOOT "
    "SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG "
    "WAKE_ALARM".split()
)


@dataclass(frozen=True, slots=True)
class ProcessUser:
    uid: int = 0
    gid: int = 0
    #: Supplementary groups other than `gid`.
    groups: tuple[int, ...] = ()
    #: Without the CAP_ prefix. A user other than root gains them only from a program's file.
    capabilities: frozenset[str] = DEFAULT_CAPABILITIES
    home: str = "/"
