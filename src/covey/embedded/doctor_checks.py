"""The checks of `covey doctor` that need new namespaces: `python -m covey.embedded.doctor_checks NAME`."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from covey.api.process_user import ProcessUser
from covey.linux.ids import current_id_map
from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace
from covey.linux.net.router import Router
from covey.linux.sandbox.crun import Crun, SandboxError
from covey.linux.sandbox.mounts import prepare_filesystem
from covey.linux.sandbox.oci import ContainerSpec, container_config
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.linux.sandbox.rootfs import RootFs, host_files
from covey.linux.sandbox.user import SandboxUser
from covey.linux.syscalls import Namespace, unshare

_NFT_RULESET = """table ip doctor {
    chain pre {
        type nat hook prerouting priority dstnat;
        ct mark set numgen inc mod 2;
        ip daddr 10.96.0.2 dnat to 10.244.0.2;
    }
}
"""


async def _attach_a_pod() -> None:
    await (await Router.start()).attach("10.244.0.2")


def _run_a_container() -> None:
    """Runs `true` as a pod would run it, and as a user other than root, which asks the most of the host."""
    enter_mount_namespace()
    with TemporaryDirectory() as directory, open("/proc/self/ns/net") as network:
        scratch, namespaces = Path(directory), PodNamespaces(network.fileno(), {})
        root = RootFs(host_files("/"))
        root.mount_kernel_filesystems()
        root.hide(directory)
        user = SandboxUser(ProcessUser(1000, 1000), current_id_map(), owns_files=True)
        spec = ContainerSpec({"PATH": os.environ["PATH"]}, "/", "doctor", user, namespaces.paths)
        crun = Crun(scratch / "crun")
        with ExitStack() as mounts:
            premounted = namespaces.mount_filesystems(scratch, mounts)
            filesystem = prepare_filesystem(root, scratch, premounted, read_only=False)
            config = container_config(spec, filesystem, ["true"], crun.host, terminal=False)
            if code := crun.run("doctor", scratch, config, stdin=False, place=None).monitor.wait():
                raise SandboxError(f"`true` exited with {code} in a container")


def _run(*command: str, input: str = "") -> None:
    subprocess.run(command, input=input, text=True, check=True)


_CHECKS: dict[str, Callable[[], None]] = {
    "namespaces": enter_mount_namespace,
    "network": lambda: asyncio.run(_attach_a_pod()),
    "rules": lambda: _run("nft", "-f", "-", input=_NFT_RULESET),
    "sandbox": _run_a_container,
}

if __name__ == "__main__":
    try:
        enter_user_namespace()
        unshare(Namespace.NET)
        _CHECKS[sys.argv[1]]()
    except (OSError, SandboxError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
