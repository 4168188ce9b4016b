"""What a Kubernetes node needs of this machine."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from covey.linux.syscalls import Namespace, setns, unshare
from tests.support.programs import program

NOT_RUN = "No real pod or connection was tried on Kubernetes: this machine cannot host a kubelet"


def require_a_host_for_a_kubelet():
    if missing := _missing_requirement():
        pytest.skip(f"{NOT_RUN} ({missing})")
    for name in ("kubelet", "kube-proxy", "coredns", "containerd", "runc", "busybox", "nft"):
        program(name)


def _missing_requirement():
    if os.geteuid() != 0:
        return "that needs root"
    if not os.access("/sys/fs/cgroup/memory/cgroup.procs", os.W_OK):
        return "scripts/kubernetes needs cgroup v1, mounted writable"
    namespaces = ["--net", "--pid", "--mount", "--cgroup", "--mount-proc"]
    tried = subprocess.run(
        [program("unshare"), *namespaces, "--fork", "true"], capture_output=True, text=True
    )
    return tried.stderr.strip() if tried.returncode else ""


@contextmanager
def empty_network():
    """Move this thread, and so all that it starts, to a namespace that lasts as long as they use it."""
    with open("/proc/thread-self/ns/net") as home:
        unshare(Namespace.NET)
        try:
            yield
        finally:
            setns(home.fileno(), Namespace.NET)
