"""Has a release write each format that it stores, and packs the files with what they should hold.

Run it on x86-64 from the project's root, with kubectl on PATH and that release's Python:

    PYTHON -m tests.compat.write_state tests/compat/RELEASE/state.tar.xz

It needs /dev/fuse. The archive holds:

    cluster/        a cluster that was stopped: app.yaml, stored.yaml and added.yaml
    snapshot/       a snapshot of it
    crashed/        one that was killed amid deletions, with every switch turned: crashed.yaml
    cache/          an image cache
    expected.json   what the release reported of them

The keys and tokens in the archive belong to those throwaway clusters alone.
"""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

from covey import Cluster
from tests.compat.archive import faults_of, saved_logs
from tests.support.command import covey, process_tree, survivors
from tests.support.images import build, file, oci_archive, tar
from tests.support.waiting import until

HERE = Path(__file__).parent
KINDS = (
    "namespaces nodes pods services configmaps secrets serviceaccounts persistentvolumeclaims statefulsets "
    "controllerrevisions deployments replicasets jobs leaderworkersets poddisruptionbudgets roles "
    "rolebindings leases networkpolicies ingresses customresourcedefinitions widgets "
    "persistentvolumes storageclasses daemonsets cronjobs disaggregatedsets validatingadmissionpolicies "
    "validatingadmissionpolicybindings validatingwebhookconfigurations"
)
KUBECTL = shutil.which("kubectl")
#: A fault that is given this long is in force whenever the archive is opened.
CENTURY = 100 * 365 * 86400


def tiny_program():
    """An x86-64 ELF file that prints `tiny` and then waits."""
    write = "b801000000 bf01000000 488d3510000000 ba05000000 0f05"  # write(1, the text, 5)
    pause = "b822000000 0f05 ebf7"  # pause(), in a loop
    code, base, headers = bytes.fromhex(write + pause) + b"tiny\n", 0x400000, 120
    elf = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, 62, 1, base + headers, 64, 0, 0, 64, 56, 1)
    size = headers + len(code)
    return elf + struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, size, size, 0x1000) + code


def add_history(cluster):
    """Leaves a dead container's log, a released volume, and files of each kind that a snapshot keeps."""
    files = "echo kept >file; chmod 640 file; touch -d @1000000000 file; ln file hard; ln -s file soft"
    cluster.exec("keeper", "sh", "-ec", f"echo note >/scratch/x; cd /data; {files}", namespace="added")
    cluster.exec("leaver", "sh", "-c", "echo retained >/data/x", namespace="added")
    for name in ("pod/leaver", "pvc/retained"):
        cluster.delete(name, namespace="added")
    until(lambda: any(pv["status"]["phase"] == "Released" for pv in cluster.list("pv")))


def add_faults(faults):
    here = {"namespace": "added"}
    faults.link("target-0", "keeper", delay=0.2, jitter=0.001, rate=10e6, duration=CENTURY, **here)
    faults.kill("target-1", container="app", hold=True, **here)
    with warnings.catch_warnings(action="ignore"):  # that unsynced writes survive
        faults.power_off("target-2", **here)
    faults.random("target-3", seed=1, kinds=["kill"], interval=CENTURY, **here)
    until(lambda: len(faults.list()) == 9)  # with its first step


def fill(cluster):
    cluster.apply(HERE / "app.yaml", HERE / "stored.yaml", HERE / "added.yaml")
    cluster.wait()
    for pod in ("web-0", "web-1"):
        cluster.exec(
            pod, "sh", "-c", f"mkdir /data/deep && echo {pod} >/data/deep/x && ln -s deep/x /data/link"
        )
    add_history(cluster)
    cluster.faults.node_down("node-3")
    cluster.wait()
    cluster.faults.partition("web-0", "web-1")
    cluster.faults.partition("model-0", "web-0", one_way=True)
    cluster.faults.pause("model-0-1")
    add_faults(cluster.faults)
    cluster.snapshot(cluster.dir.with_name("snapshot"))
    kubectl = [
        KUBECTL,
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
        "faultDetails": faults_of(cluster),
        "timeline": cluster.timeline(),
        "logs": saved_logs(cluster, cluster.dir.with_name("artifacts")),
        "images": covey("image", "list").stdout.splitlines()[1].split()[:2],
        "token": subprocess.check_output(kubectl, text=True).strip(),
    }


def crash(cluster):
    """A pod that is deleted by force and ignores SIGTERM holds its directories, so their records stay."""
    cluster.apply(HERE / "crashed.yaml")
    cluster.wait()
    cluster.exec("db", "sh", "-c", "echo kept >/data/x")
    cluster.faults.disk("db", full=True, delay=0.001)
    cluster.faults.clock("db", offset=-86400)
    faults = faults_of(cluster)
    uids = [cluster.get(name)["metadata"]["uid"] for name in ("pod/doomed", "pvc/doomed")]
    pid = int((cluster.dir / "covey.pid").read_text())
    processes = process_tree(pid)
    cluster.delete("pvc/doomed")
    cluster.delete("pod/doomed", force=True)
    until(lambda: len(cluster.list("pv")) == 1)
    os.kill(pid, signal.SIGKILL)
    until(lambda: not survivors(processes))
    doomed = [str(path.relative_to(cluster.dir)) for uid in uids for path in cluster.dir.glob(f"*/v1/*{uid}")]
    assert len(doomed) == 2, doomed
    return {"faultDetails": faults, "doomed": doomed}


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def write(home, destination):
    os.chdir("/")  # a cluster records its working directory and PATH
    os.environ["PATH"] = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    os.environ["COVEY_CACHE"] = str(home / "cache")
    image = build(tar(file("tiny", tiny_program(), 0o755)), Entrypoint=["/tiny"])
    (home / "tiny.tar").write_bytes(oci_archive(image))
    covey("image", "load", home / "tiny.tar", "--name", "example.test/tiny:1")
    flags = {"nodes": 4, "zones": 2, "images": {"*/web:*": "host"}, "offline": True, "fast_probes": True}
    with Cluster(home / "cluster", entrypoints={"*/web:*": "sleep"}, pod_max_pids=500, **flags) as cluster:
        expected = fill(cluster)
    on = dict.fromkeys(("offline", "strict", "disk_faults", "clock_faults"), True)
    with Cluster(home / "crashed", webhooks=False, network_policy=False, **on) as cluster:
        expected["crashed"] = crash(cluster)
    (home / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(destination, "w:xz") as archive:
        for name in ("cluster", "snapshot", "crashed", "cache", "expected.json"):
            archive.add(home / name, name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch), Path(sys.argv[1]).resolve())
