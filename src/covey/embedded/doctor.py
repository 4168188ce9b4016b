"""Checks that this host can run pods and suggests fixes, like kubeadm's preflight checks."""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from covey.api.errors import CoveyError

_PACKAGES = {"crun": "crun", "nft": "nftables"}
_INSTALLERS = {
    "apt-get": "apt-get install",
    "dnf": "dnf install",
    "pacman": "pacman -S",
    "zypper": "zypper install",
}
_UIDMAP_PACKAGES = {"apt-get": "uidmap", "dnf": "shadow-utils", "pacman": "shadow", "zypper": "shadow"}
_NAMESPACE_SYSCTLS = (  # (name, the value that forbids user namespaces, a value that allows them)
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)
_ENOUGH_PODS = 1000
_MIN_KERNEL = (5, 11)  # the first that mounts overlayfs in a user namespace


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The outcome of one check. It passed if `problem` is empty."""

    subject: str
    problem: str = ""
    fix: str = ""
    #: False if covey still runs without it, with fewer features.
    required: bool = True

    def __str__(self) -> str:
        return f"{self.subject}: {self.problem}. {self.fix}"


def run_checks() -> Iterator[CheckResult]:
    from covey.embedded.cgroup_check import check_limits
    from covey.linux.clock.vdso import clock_problem
    from covey.linux.fuse.device import device_problem
    from covey.linux.ids import subordinate_ranges

    programs = list(_check_programs())
    yield _check_kernel()
    yield from programs
    namespaces = _run_check("namespaces", "user namespaces", _namespace_fix())
    yield namespaces
    if not namespaces.problem:
        yield _run_check("network", "pod network", _network_fix())
        if not any(result.problem for result in programs):
            modules = "Run `sudo modprobe -a nf_tables nft_chain_nat nft_nat nft_ct nft_numgen`"
            yield _run_check("rules", "nftables in a namespace", modules)
            yield _run_check("sandbox", "containers", f"Use crun 1.8 or later. {_namespace_fix()}")
    yield CheckResult("FUSE, for --disk-faults", *(device_problem() or ("", "")), required=False)
    yield CheckResult("clocks, for --clock-faults", *(clock_problem() or ("", "")), required=False)
    yield CheckResult(*check_limits(), required=False)
    yield _check_descriptors()
    yield from _check_gpus()
    if subordinate_ranges():
        yield CheckResult("subordinate ids")
    else:
        add = 'sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 "$USER"'
        install = _install_command(_UIDMAP_PACKAGES[_installer()])
        fix = f"With a range that /etc/subuid leaves free: `{install} && {add}`"
        yield CheckResult(
            "subordinate ids", "none, so images cannot chown or switch users", fix, required=False
        )


def require_programs() -> None:
    if missing := [name for name in _PACKAGES if not _which(name)]:
        install = _install_command(*sorted({_PACKAGES[name] for name in missing}))
        raise CoveyError(f"{' and '.join(missing)} not found: run `{install}`, or use --simulate")


def explain_namespace_failure(error: OSError) -> str:
    return (
        f"this machine forbids user namespaces ({error.strerror}). {_namespace_fix()}; --simulate needs none"
    )


def _which(program: str) -> str | None:
    return shutil.which(program, path=_search_path())


def _search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def _installer() -> str:
    return next(filter(_which, _INSTALLERS), "apt-get")


def _install_command(*packages: str) -> str:
    return f"sudo {_INSTALLERS[_installer()]} {' '.join(packages)}"


def _network_fix() -> str:
    if os.statvfs("/proc/sys/net").f_flag & os.ST_RDONLY:
        return "/proc/sys is read-only, as in a container: start that with --privileged"
    return "Run `sudo modprobe veth`"


def _check_programs() -> Iterator[CheckResult]:
    for name, package in _PACKAGES.items():
        yield (
            CheckResult(name)
            if _which(name)
            else CheckResult(name, "not found", f"Run `{_install_command(package)}`")
        )


def _check_kernel() -> CheckResult:
    release = os.uname().release
    version = tuple(int(part) for part in release.replace("-", ".").split(".")[:2] if part.isdigit())
    if version >= _MIN_KERNEL:
        return CheckResult(f"Linux {release}")
    return CheckResult(f"Linux {release}", "too old", "Upgrade to {}.{} or later".format(*_MIN_KERNEL))


def _check_descriptors() -> CheckResult:
    from covey.kubelet.pod_descriptors import RAISE_THE_LIMIT, room_for_pods

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if (pods := room_for_pods(limit)) >= _ENOUGH_PODS:
        return CheckResult("file descriptors")
    problem = f"`ulimit -Hn` is {limit}, which has room for {pods} pods of one container"
    return CheckResult("file descriptors", problem, RAISE_THE_LIMIT, required=False)


def _check_gpus() -> Iterator[CheckResult]:
    """Says nothing on a host with neither a specification nor NVIDIA's driver."""
    from covey.kubelet.gpus.host import read_inventory
    from covey.kubelet.gpus.planner import count_gpus

    inventory, generate = read_inventory(), "`sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"
    if inventory.gpus:
        yield CheckResult(f"{count_gpus(len(inventory.gpus))}, from {inventory.files}")
    for problem in inventory.problems:
        yield CheckResult("GPUs", problem, f"Mend or remove that file; {generate} writes one", required=False)
    if not inventory.summary() and os.path.exists("/dev/nvidiactl"):
        yield CheckResult("GPUs", "no CDI specification lists them", f"Run {generate}", required=False)


def _namespace_fix() -> str:
    for name, forbidding, allowing in _NAMESPACE_SYSCTLS:
        sysctl = Path("/proc/sys", *name.split("."))
        if sysctl.exists() and sysctl.read_text().strip() == forbidding:
            return f"Run `sudo sysctl -w {name}={allowing}`"
    return "In a container, start it with --privileged"


def _run_check(name: str, subject: str, fix: str) -> CheckResult:
    """Run one of `doctor_checks` in a child process, since it enters new namespaces."""
    command = [sys.executable, "-P", "-m", "covey.embedded.doctor_checks", name]
    environment = {**os.environ, "PATH": _search_path()}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    problem = done.stderr.strip().partition("\n")[0] or f"failed with code {done.returncode}"
    return CheckResult(subject, problem, fix) if done.returncode else CheckResult(subject)
