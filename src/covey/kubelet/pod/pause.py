"""Starts the PID 1 of a pod with `shareProcessNamespace`, like upstream's pause container."""

import os
import sys
from pathlib import Path

from covey.api.process_user import ProcessUser
from covey.kubelet.dependencies import KubeletDependencies
from covey.linux.sandbox.mounts import prepare_filesystem
from covey.linux.sandbox.oci import ContainerSpec
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.linux.sandbox.rootfs import RootFs, host_files
from covey.linux.sandbox.sandbox import Sandbox
from covey.linux.sandbox.user import SandboxUser

# With SIGCHLD ignored, the kernel reaps the orphans.
_PAUSE = (
    "import signal as s; print(end='pause', file=open('/proc/self/comm', 'w'), flush=True); "
    "s.signal(s.SIGCHLD, s.SIG_IGN); s.signal(s.SIGINT, s.SIG_IGN); s.pause()"
)


def launch_pause(deps: KubeletDependencies, namespaces: PodNamespaces, bundle: Path) -> Sandbox:
    """Blocks, as `Sandbox.launch` does."""
    bundle.mkdir(parents=True, exist_ok=True)
    root = RootFs(host_files("/"))
    root.mount_kernel_filesystems()
    root.hide(str(deps.dirs.directory))
    user = SandboxUser(ProcessUser(capabilities=frozenset()), deps.ids, owns_files=True)
    sandbox = Sandbox(deps.crun, ContainerSpec({}, "/", "pause", user, namespaces.paths, read_only=True))
    command = [os.path.realpath(sys.executable), "-ISc", _PAUSE]
    sandbox.launch(
        bundle, prepare_filesystem(root, bundle, {}, read_only=True), command, stdin=False, tty=False
    )
    return sandbox
