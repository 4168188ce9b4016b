"""securityContext, on the host's files and on an image's layers."""

import sys

import pytest

from covey.api.objects import Key
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.linux.ids import subordinate_ranges
from tests.e2e.pods.namespace import mounts, pod, sh
from tests.support import images
from tests.support.waiting import until

needs_ids = pytest.mark.skipif(not subordinate_ranges(), reason="this user has no subordinate ids")


@pytest.fixture(scope="module")
def busybox(registry):
    top = images.tar(
        images.directory("run"),
        images.symlink("var/run", "/run"),
        images.file("bin/.wh.vi"),
        images.file("top", "2"),
    )
    config = {
        "Entrypoint": ["sh", "-c"],
        "Cmd": ["echo $A $PWD $HOME; sleep 600"],
        "Env": ["A=a", "PATH=/bin"],
    }
    built = images.build(
        images.busybox_layer(), top, User="app", WorkingDir="/made", Volumes={"/v": {}}, **config
    )
    return registry.push("pods/busybox:1", built)


@pytest.fixture(params=["host", "image"])
def image(request):
    return "host" if request.param == "host" else request.getfixturevalue("busybox")


def output_of_command_and_exec(ns, image, script, security, **spec):
    """What the script prints as the container's command, which must be what it prints under exec."""
    volume = {"volumeMounts": mounts(v="/data")}
    container = sh(
        f"{script}; echo end > /dev/stdout; sleep 600", image=image, securityContext=security, **volume
    )
    ns.start(pod(container, volumes=[{"name": "v", "emptyDir": {}}], **spec))
    until(lambda: ns.logs().endswith("end\n"))
    assert ns.sh(script).split() == ns.logs().split()[:-1]
    return ns.logs().split()[:-1]


def test_an_image_gives_its_entry_point_variables_user_and_directory(ns, busybox):
    ns.start(pod({"name": "main", "image": busybox}))
    assert until(ns.logs) == "a /made /home/app\n"
    script = "id -u; id -g; cat /top; test -e /bin/vi || echo whiteout; ls /run/secrets/*/*/token"
    assert ns.sh(script).split() == [
        "1000",
        "1001",
        "2whiteout",
        "/run/secrets/kubernetes.io/serviceaccount/token",
    ]
    assert "@sha256:" in ns.status("imageID")


def test_each_run_starts_from_a_clean_root(ns, busybox):
    container = sh("ls /dirty; touch /dirty; exit 1", image=busybox, securityContext={"runAsUser": 0})
    ns.apply(pod(container))
    ns.waiting_reason("back-off")
    assert "No such file" in ns.logs()


def test_a_missing_image_is_named(ns, registry):
    ns.apply(pod({"name": "main", "image": f"{registry.host}/absent:1"}))
    assert ns.waiting_reason('absent:1": not found') in ("ErrImagePull", "ImagePullBackOff")


@pytest.mark.parametrize("uid", [1234, 1_000_660_000])
def test_a_user_other_than_root_has_no_capabilities(ns, image, uid):
    script = "id -u; id -g; grep CapEff /proc/self/status; touch /data/f; stat -c %u /data/f"
    seen = output_of_command_and_exec(ns, image, script, {"runAsUser": uid, "runAsGroup": uid + 1})
    assert seen == [str(uid), str(uid + 1), "CapEff:", "0" * 16, str(uid)]


def test_root_has_exactly_the_capabilities_asked_for(ns, image):
    security = {"runAsUser": 0, "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "NET_RAW"]}}
    assert output_of_command_and_exec(ns, image, "grep CapEff /proc/self/status", security) == [
        "CapEff:",
        "0000000000002001",
    ]


@needs_ids
def test_fs_group_owns_the_volumes(ns, image):
    groups = {"fsGroup": 2000, "supplementalGroups": [4000]}
    script = "id -G; touch /data/f; stat -c %g /data /data/f"
    seen = output_of_command_and_exec(
        ns, image, script, {"runAsUser": 1234, "runAsGroup": 3000}, securityContext=groups
    )
    assert seen == ["3000", "2000", "4000", "2000", "2000"]


@needs_ids
def test_an_entry_point_can_chown_and_drop_privileges(ns, busybox):
    script = "chown app /data; su app -c 'id -u'; stat -c %U /data"
    assert output_of_command_and_exec(ns, busybox, script, {"runAsUser": 0}) == ["1000", "app"]


def test_exec_reaches_the_command_as_pid_1_and_starts_where_it_did(ns, image):
    script = "trap 'echo stopped; exit' TERM; pwd; cd /proc; sleep 600 & wait"
    ns.start(pod(sh(script, image=image, securityContext={"runAsUser": 1234}), restartPolicy="Never"))
    began_in = until(ns.logs)
    ns.sh("pwd > /proc/1/fd/1; kill 1", check=False)
    ns.finished()
    assert ns.logs() == f"{began_in}{began_in}stopped\n"


def test_a_read_only_root_leaves_only_volumes_writable(ns, image):
    script = "for d in / /tmp /v /data; do touch $d/f 2>/dev/null && echo $d; done; true"
    seen = output_of_command_and_exec(ns, image, script, {"runAsUser": 0, "readOnlyRootFilesystem": True})
    assert seen == (["/data"] if image == "host" else ["/v", "/data"])


async def test_exec_on_a_terminal_has_a_size_and_takes_ctrl_c(ns, image):
    ns.start(pod(sh(image=image, securityContext={"runAsUser": 1234})))
    script = "read go; tty; stty size; exec sh -c 'echo waiting; exec sleep 600'"
    async with HttpClient(load_kubeconfig(ns.cluster.kubeconfig)) as client:
        session = await client.exec(Key(ns.namespace, "p"), "", ["sh", "-c", script], stdin=True, tty=True)
        await session.resize(100, 40)
        await session.write(b"\n")
        output = b""
        while b"waiting" not in output:
            output += (await session.read())[1]
        await session.write(b"\x03")
        while await session.read():
            pass
        assert (output.split(), await session.wait()) == ([b"/dev/pts/0", b"40", b"100", b"waiting"], 130)
        await session.close()


async def test_a_containers_own_terminal_works_for_any_user(ns, image):
    script = "read word; stty size >/dev/stdout; echo got-$word >/dev/tty; read rest"
    security = {"runAsUser": 1234, "readOnlyRootFilesystem": True}
    ns.start(pod(sh(script, image=image, stdin=True, tty=True, securityContext=security)))
    async with HttpClient(load_kubeconfig(ns.cluster.kubeconfig)) as client:
        session = await client.attach(Key(ns.namespace, "p"), "", stdin=True, tty=True)
        await session.resize(100, 40)
        await session.write(b"this\n")
        output = b""
        while b"got-this" not in output:
            output += (await session.read())[1]
        await session.close()
    assert output.split() == [b"this", b"40", b"100", b"got-this"]


def test_run_as_non_root_refuses_root_but_trusts_a_mapped_image(ns):
    ns.apply(pod(sh(), name="root", securityContext={"runAsNonRoot": True}))
    assert ns.waiting_reason("image will run as root", "root") == "CreateContainerConfigError"
    ns.start(pod(sh(image="example.test/mapped:1"), securityContext={"runAsNonRoot": True}))
    assert ns.sh("id -u") == "1000"


@needs_ids
def test_setuid_programs_and_file_capabilities_work_unless_escalation_is_off(ns, busybox):
    # The host's programs come with their libraries from a hostPath, and an init container marks the copies.
    capability = "01000002" + "00040000" + "00000000" * 3  # NET_BIND_SERVICE, permitted and effective
    mark = f"import os; os.setxattr('/v/capable', 'security.capability', bytes.fromhex('{capability}'))"
    script = (
        f'cp /bin/grep /v/setuid; cp /bin/grep /v/capable; chmod 4755 /v/setuid; {sys.executable} -c "{mark}"'
    )
    volume_mounts = mounts(v="/v", lib="/lib", lib64="/lib64")
    volumes = [
        {"name": "v", "emptyDir": {}},
        *({"name": d, "hostPath": {"path": f"/{d}", "type": "Directory"}} for d in ("lib", "lib64")),
    ]
    containers = [
        sh(
            name=name,
            image=busybox,
            volumeMounts=volume_mounts,
            securityContext={"allowPrivilegeEscalation": allowed},
        )
        for name, allowed in (("allowed", True), ("denied", False))
    ]
    ns.start(
        pod(*containers, initContainers=[sh(script, "mark", volumeMounts=mounts(v="/v"))], volumes=volumes)
    )
    look = "/v/setuid ^Uid /proc/self/status | cut -f3; /v/capable CapEff /proc/self/status | cut -f2"
    assert ns.sh(look, container="allowed").split() == ["0", "0000000000000400"]
    assert ns.sh(look, container="denied").split()[0] == "1000"
