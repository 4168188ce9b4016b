"""The differences that docs/containers.md lists, each as narrowly as it can be told."""

import re
from typing import NamedTuple

from covey.api.objects import dig, name_of
from covey.api.pod_resources import amount_of


class Difference(NamedTuple):
    pod: dict
    fact: str
    #: None where that cluster's container has no such fact.
    real: str | None
    covey: str | None

    def matches(self, fact, real=".*", covey=".*"):
        """Each is a pattern for the whole text. A missing fact reads as "-"."""
        texts = self.fact, *("-" if value is None else value for value in (self.real, self.covey))
        return all(re.fullmatch(*pair, re.DOTALL) for pair in zip((fact, real, covey), texts, strict=True))

    @property
    def container(self):
        return self.pod["spec"]["containers"][0]

    @property
    def is_privileged(self):
        return dig(self.container, "securityContext", "privileged")


def differences(pod, real, covey):
    facts = sorted(real.keys() | covey.keys())
    return [Difference(pod, f, real.get(f), covey.get(f)) for f in facts if real.get(f) != covey.get(f)]


def explain(difference):
    """Returns the subject under which the docs list it, or None."""
    return next((subject for subject, covers in KNOWN.items() if covers(difference)), None)


def _large_ids(d):
    return (
        d.matches("process [ug]id_map")
        or d.matches("may chown to a large id", "yes", "no")
        or (name_of(d.pod) == "large-group" and d.matches("output|event GroupOutOfRange"))
    )


def _device_nodes(d):
    bound = d.matches(r"(mounts|sizes) /dev/(full|null|random|tty|urandom|zero)( \w+)?", "-")
    return bound or d.matches("may mknod", "yes", "no")


def _privileged(d):
    host = r"devices /dev/.*|kernel /proc/.*|(mounts|sizes) /(proc/|sys).*|status Cap(Prm|Eff|Bnd)"
    return d.is_privileged and d.matches(f"{host}|may file capability|kernel /sys/firmware")


def _host_settings(d):
    added = dig(d.container, "securityContext", "capabilities", "add", default=())
    refused = d.matches("status Seccomp", "0", "2") or d.matches("may mount a tmpfs", "yes", "no")
    read_only = d.matches(r"mounts /proc/(driver|dynamic_debug|mtrr|pressure) \w+", "-")
    return read_only or (refused and (d.is_privileged or "SYS_ADMIN" in added))


def _no_limits(d):
    limits = (
        amount_of(of, "limits", name) for of in (d.container, d.pod["spec"]) for name in ("cpu", "memory")
    )
    return d.matches("cgroup .*") and not any(limits)


def _cgroup_namespace(d):
    return (
        d.matches("process cgroup")
        or d.matches("kernel /sys/fs/cgroup/.*", "directory 755 0:0", "directory 555 0:0")
        or d.matches("kernel /sys/fs/cgroup/.*", "-", "symbolic link.*")
    )


def _newer_containerd(d):
    return (
        d.matches("sysctls net/ipv4/ip_unprivileged_port_start", "1024", "0")
        or d.matches("sysctls net/ipv4/ping_group_range", "1\t0", "0\t65535")
        or d.matches("may (listen on port 80|ping)", "no", "yes")
        or d.matches("call io_uring_setup", covey="EPERM")
        or d.matches("call (name_to_handle_at|process_vm_readv)", "EPERM")
    )


def _crun(d):
    return (
        d.matches("devices /dev/core", "-")
        or d.matches(
            "kernel /(proc/(acpi|asound|scsi)|sys/firmware)", "directory 1777 0:0", "directory 555 0:0"
        )
        or d.matches("mounts /proc/(bus|fs|irq|sys|sysrq-trigger) options")
        or d.matches("mounts /proc/(interrupts|kcore|keys|latency_stats|timer_list) (access|options|type)")
        or d.matches("mounts /(sys/fs/cgroup/.*)? propagation", "master", "")
        or (name_of(d.pod) == "run-no-format" and d.matches("output", covey=".*Exec format error.*"))
        or (name_of(d.pod).startswith("hook-as-") and d.matches("process oom_score_adj"))
    )


def _filesystems(d):
    """The volumes of generated.py are named after their kinds."""
    small = "/etc/(hosts|hostname|resolv.conf)|/dev/termination-log|/tmp/message|.*/configmap"
    unsized = [
        v["name"] for v in d.pod["spec"].get("volumes", ()) if v.get("emptyDir") == {"medium": "Memory"}
    ]
    in_memory = "|".join(["secret", "downwardapi", "projected", "serviceaccount", *unsized])
    return (
        d.matches(f"mounts ({small}) type", covey="tmpfs")
        or d.matches(f"sizes ({small}|.*/({in_memory}))", r"\d+", r"\d+")
        or d.matches("mounts /image/volume type", covey="overlay")
    )


#: By the first cell of the row in docs/containers.md.
KNOWN = {
    "Ids from 65536 on": _large_ids,
    "Device nodes": _device_nodes,
    "`nodev`": lambda d: d.matches("mounts .* options", "(?!-).*") and d.covey == f"nodev,{d.real}",
    "Priority": lambda d: d.matches("may lower its nice", "yes", "no"),
    "`privileged`": _privileged,
    "The host's settings": _host_settings,
    "A container with no limits": _no_limits,
    "Filesystems": _filesystems,
    "`eth0`": lambda d: d.matches("network prefix", covey="32") or d.matches("network ipv6", covey="lo"),
    "A shared PID 1": lambda d: (
        d.matches("process pid 1", covey="0") or d.matches(".*'s name", "sleep", "pause")
    ),
    "A missing interpreter": lambda d: (
        name_of(d.pod) == "run-no-interpreter"
        and (
            d.matches("output|event Failed|message main") or d.matches("state main", covey=".*StartError 128")
        )
    ),
    "A PID 1 with no handler": lambda d: (
        name_of(d.pod) == "stop-no-handler"
        and (d.matches("event StopSignalIgnored") or d.matches("state main", ".* 137", ".* 143"))
    ),
    "The cgroup namespace": _cgroup_namespace,
    "Defaults of containerd 2": _newer_containerd,
    "crun for runc": _crun,
}
