"""Decides which of a pod's sysctls are set, like the allowlist of upstream's kubelet."""

from covey.api.objects import Obj, dig

FORBIDDEN = "SysctlForbidden"
_SAFE_IPV4 = (
    *("ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start", "ping_group_range"),
    *("tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes", "tcp_keepalive_time"),
    *("tcp_rmem", "tcp_syncookies", "tcp_wmem"),
)
_SAFE = {"kernel/shm_rmid_forced", *(f"net/ipv4/{name}" for name in _SAFE_IPV4)}
#: As containerd 2 sets it.
_DEFAULTS = {"net/ipv4/ping_group_range": "0 2147483647"}


def rejection(pod: Obj) -> tuple[str, str] | None:
    """Returns the reason and message with which a kubelet fails the pod, if it asks for an unsafe sysctl."""
    for sysctl in dig(pod, "spec", "securityContext", "sysctls", default=()):
        if sysctl["name"].replace(".", "/") not in _SAFE:
            return FORBIDDEN, f'Pod was rejected: forbidden sysctl: "{sysctl["name"]}" not allowlisted'
    return None


def sysctl_files(pod: Obj, gids: int) -> dict[str, str]:
    """Returns the safe sysctls by their paths under /proc/sys. `gids` is how many the cluster has."""
    wanted = dig(pod, "spec", "securityContext", "sysctls", default=())
    files = _DEFAULTS | {
        path: each["value"] for each in wanted if (path := each["name"].replace(".", "/")) in _SAFE
    }
    if groups := files.get("net/ipv4/ping_group_range"):  # the kernel refuses a gid that does not exist
        bounds = (str(min(int(gid), gids - 1)) if gid.isdecimal() else gid for gid in groups.split())
        files["net/ipv4/ping_group_range"] = " ".join(bounds)
    return files
