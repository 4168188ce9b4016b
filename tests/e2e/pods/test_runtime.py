"""What a container sees of itself and of the host. No test here writes to a setting of the host."""

import os
import sys

import pytest

from covey.api.pods import container_statuses
from tests.e2e.pods.namespace import core_object, mounts, pod, sh
from tests.support.waiting import until

#: Prints each path that opens for writing. It writes nothing.
OPENS = """if 1:
    import os, sys
    for path in sys.argv[1:]:
        try:
            os.close(os.open(path, os.O_WRONLY))
            print(path)
        except OSError:
            pass
"""


def test_no_pod_can_open_the_hosts_settings_for_writing(ns):
    paths = {"root": "/", "sys": "/sys", "proc": "/proc", "dev": "/dev"}
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
    volume_mounts = mounts(**{name: f"/host-{name}" for name in paths})
    ns.start(pod(sh(securityContext={"privileged": True}, volumeMounts=volume_mounts), volumes=volumes))
    settings = ["proc/sys/vm/max_map_count", "sys/kernel/mm/transparent_hugepage/enabled", "dev/kmsg"]
    tried = [prefix + path for prefix in ("/", "/host-", "/host-root/") for path in settings]
    assert ns.exec(sys.executable, "-c", OPENS, *tried, "/dev/null").stdout == "/dev/null\n"
    options = {line.split()[1]: line.split()[3].split(",") for line in ns.sh("cat /proc/mounts").splitlines()}
    kernel = [p for p in options if p.startswith(("/host-sys", "/host-root/sys", "/host-proc", "/proc/sys"))]
    assert len(kernel) >= 4
    assert [point for point in kernel if "ro" not in options[point]] == []
    if os.geteuid() == 0:
        assert "ro" in options["/dev/null"]
        assert ns.exec("umount", "/proc/sys", check=False).returncode != 0


@pytest.mark.parametrize("uid", [0, 54321])
def test_a_pod_has_its_own_sys_its_sysctls_a_filter_and_a_name_for_its_user(ns, uid):
    sysctls = {"net.ipv4.tcp_keepalive_time": "77", "kernel.shm_rmid_forced": "1"}
    security = {
        "runAsUser": uid,
        "seccompProfile": {"type": "RuntimeDefault"},
        "sysctls": [{"name": name, "value": value} for name, value in sysctls.items()],
    }
    ns.start(pod(sh(), securityContext=security))
    script = """ls /sys/class/net | grep -x 'eth0\\|lo'; id -un; unshare -U true 2>/dev/null || echo refused
        cat /proc/sys/net/ipv4/tcp_keepalive_time /proc/sys/kernel/shm_rmid_forced
        cut -c1-11 /sys/class/net/eth0/address"""
    assert ns.sh(script).split() == [
        "eth0",
        "lo",
        "pod" if uid else "root",
        "refused",
        "77",
        "1",
        "02:00:0a:f4",
    ]


def test_an_unsafe_sysctl_fails_the_pod(ns):
    ns.apply(pod(sh(), securityContext={"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]}))
    status = ns.finished()
    assert (status["phase"], status["reason"]) == ("Failed", "SysctlForbidden")


def test_containers_share_their_processes_and_one_that_ends_leaves_none(ns):
    short = sh("sleep 601 & until test -e /dev/shm/end; do sleep 0.05; done", "short")
    ns.start(pod(sh(), short, shareProcessNamespace=True, restartPolicy="Never"))
    count = "cat /proc/[0-9]*/cmdline | tr -d '\\0' | grep -c 'sleep60[1]'; true"
    until(lambda: ns.sh(count) == "1")
    ns.sh("touch /dev/shm/end")
    until(lambda: ns.sh(count) == "0")
    assert "pause" in ns.sh("cat /proc/1/cmdline")


def test_containers_that_end_at_once_leave_no_process_among_the_shared_ones(ns):
    quick = [sh("sleep 601 & exit", f"quick-{number}") for number in range(24)]
    ns.apply(pod(sh(), *quick, shareProcessNamespace=True, restartPolicy="Never"))
    until(lambda: sum("terminated" in each["state"] for each in container_statuses(ns.get())) == len(quick))
    until(lambda: ns.status("state", "running"))
    assert "sleep601" not in ns.sh("cat /proc/[0-9]*/cmdline | tr -d '\\0'")


def test_a_mount_point_cannot_be_made_in_a_read_only_volume(ns):
    inner = [{"name": "a", "mountPath": "/a", "readOnly": True}, {"name": "b", "mountPath": "/a/b"}]
    volumes = [{"name": "a", "emptyDir": {}}, {"name": "b", "configMap": {"name": "c"}}]
    ns.apply(
        core_object("ConfigMap", "c"), pod(sh(volumeMounts=inner), volumes=volumes, restartPolicy="Never")
    )
    ended = ns.finished()["containerStatuses"][0]["state"]["terminated"]
    assert (ended["reason"], "read-only file system" in ended["message"]) == ("StartError", True)


def test_events_name_a_lost_group_a_keys_owner_and_an_ignored_signal(ns):
    key = {"name": "key", "secret": {"secretName": "s", "defaultMode": 0o640}}
    main = sh(volumeMounts=mounts(key="/key"))
    security = {"runAsUser": 999, "fsGroup": 1_000_140_000}
    ns.start(
        core_object("Secret", "s", stringData={"k": "v"}), pod(main, volumes=[key], securityContext=security)
    )
    assert "mode 0600" in until(lambda: ns.events("SecretOwner"))[0]
    until(lambda: ns.events("GroupOutOfRange") or ns.events("NoSubordinateIds"))
    ns.delete()
    assert "no handler for signal 15" in until(lambda: ns.events("StopSignalIgnored"))[0]
