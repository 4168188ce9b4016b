"""What this machine lacks for running pods, and the command that mends it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from covey.api.errors import CoveyError

_PACKAGES = {
    "bwrap": "bubblewrap",
    "nft": "nftables",
    **dict.fromkeys(("nsenter", "setpriv", "setsid"), "util-linux"),
}
_INSTALLERS = {
    "apt-get": "apt-get install",
    "dnf": "dnf install",
    "pacman": "pacman -S",
    "zypper": "zypper install",
}
_NAMESPACE_SWITCHES = (  # the sysctl, the value that forbids, and one that allows
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)
_OLDEST_KERNEL = (5, 11)  # overlayfs in a user namespace


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    problem: str = ""
    mend: str = ""
    #: False where covey runs all the same, with less.
    essential: bool = True

    def __str__(self) -> str:
        return f"{self.subject}: {self.problem}. {self.mend}"


def examine() -> Iterator[Finding]:
    from covey.linux.ids import subordinate_ranges

    programs = list(_programs())
    yield _kernel()
    yield from programs
    namespaces = _trial("namespaces", "user namespaces", _namespace_mend())
    yield namespaces
    if not namespaces.problem:
        yield _trial("network", "pod network", "Run `sudo modprobe veth`")
        if not any(finding.problem for finding in programs):
            modules = "Run `sudo modprobe -a nf_tables nft_chain_nat nft_nat nft_ct nft_numgen`"
            yield _trial("rules", "nftables in a namespace", modules)
            yield _trial("sandbox", "sandboxes", _namespace_mend())
    if subordinate_ranges():
        yield Finding("subordinate ids")
    else:
        add = 'sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 "$USER"'
        mend = f"With a range that /etc/subuid leaves free: `{_install('uidmap')} && {add}`"
        yield Finding(
            "subordinate ids", "none, so images cannot chown or switch users", mend, essential=False
        )


def require_programs() -> None:
    if missing := [name for name in _PACKAGES if not _find(name)]:
        install = _install(*sorted({_PACKAGES[name] for name in missing}))
        raise CoveyError(f"{' and '.join(missing)} not found: run `{install}`, or use --simulate")


def explain_namespace_failure(error: OSError) -> str:
    return (
        f"this machine forbids user namespaces ({error.strerror}). {_namespace_mend()}; --simulate needs none"
    )


def _find(program: str) -> str | None:
    return shutil.which(program, path=_search_path())


def _search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


def _install(*packages: str) -> str:
    installer = next(
        (command for name, command in _INSTALLERS.items() if _find(name)), _INSTALLERS["apt-get"]
    )
    return f"sudo {installer} {' '.join(packages)}"


def _programs() -> Iterator[Finding]:
    for name, package in _PACKAGES.items():
        yield Finding(name) if _find(name) else Finding(name, "not found", f"Run `{_install(package)}`")


def _kernel() -> Finding:
    release = os.uname().release
    version = tuple(int(part) for part in release.replace("-", ".").split(".")[:2] if part.isdigit())
    if version >= _OLDEST_KERNEL:
        return Finding(f"Linux {release}")
    return Finding(f"Linux {release}", "too old", "Upgrade to {}.{} or later".format(*_OLDEST_KERNEL))


def _namespace_mend() -> str:
    for name, forbidding, allowing in _NAMESPACE_SWITCHES:
        switch = Path("/proc/sys", *name.split("."))
        if switch.exists() and switch.read_text().strip() == forbidding:
            return f"Run `sudo sysctl -w {name}={allowing}`"
    return "In a container, start it with --privileged"


def _trial(name: str, subject: str, mend: str) -> Finding:
    command = [sys.executable, "-P", "-m", "covey.embedded.doctor_checks", name]
    environment = {**os.environ, "PATH": _search_path()}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    problem = done.stderr.strip().partition("\n")[0] or f"failed with code {done.returncode}"
    return Finding(subject, problem, mend) if done.returncode else Finding(subject)
