"""Has a release write a cluster's directory and an image cache, and packs them with what they should hold.

Run it on x86-64 from the project's root, with kubectl on PATH and that release's Python:

    PYTHON -m tests.compat.write_state tests/compat/RELEASE/state.tar.xz

The keys and tokens in the archive belong to that throwaway cluster alone.
"""

import json
import os
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from covey import Cluster
from tests.support.command import covey
from tests.support.images import build, file, oci_archive, tar

HERE = Path(__file__).parent
KINDS = (
    "namespaces nodes pods services configmaps secrets serviceaccounts persistentvolumeclaims statefulsets "
    "controllerrevisions deployments replicasets jobs leaderworkersets poddisruptionbudgets roles "
    "rolebindings leases networkpolicies ingresses customresourcedefinitions widgets"
)


def tiny_program():
    """An x86-64 ELF file that prints `tiny` and then waits."""
    write = "b801000000 bf01000000 488d3510000000 ba05000000 0f05"  # write(1, the text, 5)
    pause = "b822000000 0f05 ebf7"  # pause(), in a loop
    code, base, headers = bytes.fromhex(write + pause) + b"tiny\n", 0x400000, 120
    elf = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, 62, 1, base + headers, 64, 0, 0, 64, 56, 1)
    size = headers + len(code)
    return elf + struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, size, size, 0x1000) + code


def fill(cluster):
    cluster.apply(HERE / "app.yaml", HERE / "stored.yaml")
    cluster.wait()
    for pod in ("web-0", "web-1"):
        cluster.exec(
            pod, "sh", "-c", f"mkdir /data/deep && echo {pod} >/data/deep/x && ln -s deep/x /data/link"
        )
    cluster.faults.node_down("node-3")
    cluster.wait()
    cluster.faults.partition("web-0", "web-1")
    cluster.faults.partition("model-0", "web-0", one_way=True)
    cluster.faults.pause("model-0-1")
    kubectl = [
        "kubectl",
        "--kubeconfig",
        cluster.kubeconfig,
        "create",
        "token",
        "reader",
        "--duration=876000h",
    ]
    return {
        "objects": {kind: cluster.list(kind, namespace="") for kind in KINDS.split()},
        "faults": json.loads(covey("status", "-o", "json", "--dir", cluster.dir).stdout)["faults"],
        "images": covey("image", "list").stdout.splitlines()[1].split()[:2],
        "token": subprocess.check_output(kubectl, text=True).strip(),
    }


def write(home, destination):
    os.environ["COVEY_CACHE"] = str(home / "cache")
    image = build(tar(file("tiny", tiny_program(), 0o755)), Entrypoint=["/tiny"])
    (home / "tiny.tar").write_bytes(oci_archive(image))
    covey("image", "load", home / "tiny.tar", "--name", "example.test/tiny:1")
    flags = {"nodes": 4, "zones": 2, "images": {"*/web:*": "host"}, "offline": True, "fast_probes": True}
    with Cluster(home / "cluster", **flags) as cluster:
        (home / "expected.json").write_text(json.dumps(fill(cluster)))
    with tarfile.open(destination, "w:xz") as archive:
        for name in ("cluster", "cache", "expected.json"):
            archive.add(home / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), sys.argv[1])
