"""Builds a container's seccomp filter, as `linux.seccomp` of an OCI configuration."""

import errno

from covey.api.objects import Obj

_MOUNT_CALLS = "mount umount umount2 fsopen fsconfig fsmount fspick mount_setattr move_mount open_tree"
#: What containerd's default profile refuses, by the capabilities of which any one lifts the refusal.
#: That profile lists the calls that it allows. This list is a fifth as long, and so quicker to compile.
_REFUSED_WITHOUT = {
    "": "add_key keyctl request_key io_uring_setup io_uring_enter io_uring_register kexec_load "
    "kexec_file_load migrate_pages move_pages pivot_root swapon swapoff sysfs uselib userfaultfd ustat",
    "SYS_ADMIN": f"{_MOUNT_CALLS} fanotify_init lookup_dcookie quotactl quotactl_fd setdomainname "
    "sethostname setns unshare",
    "SYS_ADMIN BPF": "bpf",
    "SYS_ADMIN PERFMON": "perf_event_open",
    "SYS_ADMIN SYSLOG": "syslog",
    "DAC_READ_SEARCH": "open_by_handle_at",
    "SYS_BOOT": "reboot",
    "SYS_CHROOT": "chroot",
    "SYS_MODULE": "init_module finit_module delete_module",
    "SYS_NICE": "get_mempolicy set_mempolicy set_mempolicy_home_node mbind",
    "SYS_PACCT": "acct",
    "SYS_PTRACE": "kcmp pidfd_getfd process_madvise",
    "SYS_RAWIO": "iopl ioperm",
    "SYS_TIME": "settimeofday stime clock_settime clock_settime64",
    "SYS_TTY_CONFIG": "vhangup",
}
_NEW_NAMESPACE_FLAGS = (0x20000, *(1 << bit for bit in range(25, 31)))
_AF_VSOCK, _ADDR_NO_RANDOMIZE, _PERSONALITY_QUERY = 40, 0x40000, 0x80000000
#: A filter kills any program of an architecture that it does not name.
_OTHER_ARCHITECTURES = {"x86_64": ["SCMP_ARCH_X86", "SCMP_ARCH_X32"], "aarch64": ["SCMP_ARCH_ARM"]}


def runtime_default_rules(capabilities: frozenset[str]) -> list[Obj]:
    """Returns the rules of `seccompProfile: RuntimeDefault`."""
    refused = [calls for any_of, calls in _REFUSED_WITHOUT.items() if capabilities.isdisjoint(any_of.split())]
    rules = [
        _refuse(" ".join(refused)),
        _refuse_if("socket", 0xFFFFFFFF, _AF_VSOCK),
        _refuse_if("personality", _PERSONALITY_QUERY | _ADDR_NO_RANDOMIZE, _ADDR_NO_RANDOMIZE),
    ]
    if "SYS_ADMIN" not in capabilities:
        rules += [_refuse_if("clone", flag, flag) for flag in _NEW_NAMESPACE_FLAGS]
        # A filter cannot read the flags of clone3. With this error, libc falls back to clone.
        rules.append(_refuse("clone3", errno.ENOSYS))
    return rules


def no_mount_rules() -> list[Obj]:
    return [_refuse(_MOUNT_CALLS)]


def seccomp_profile(rules: list[Obj], machine: str) -> Obj:
    """Allows every call that no rule names. `machine` is as `uname -m` prints it."""
    architectures = _OTHER_ARCHITECTURES.get(machine, [])
    return {"defaultAction": "SCMP_ACT_ALLOW", "architectures": architectures, "syscalls": rules}


def _refuse(calls: str, code: int = errno.EPERM) -> Obj:
    return {"names": calls.split(), "action": "SCMP_ACT_ERRNO", "errnoRet": code}


def _refuse_if(call: str, mask: int, value: int) -> Obj:
    """Refuses the call when its first argument, masked, has this value."""
    test = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value}
    return {**_refuse(call), "args": [test]}
