"""Pods that run from OCI images, pulled from docker-registry on loopback."""

import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import pytest
import yaml

from covey import Cluster
from covey.api.objects import Key, dig, uid_of
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.client.pod_streams import Channel, LogOptions
from covey.linux.ids import subordinate_ranges
from covey.linux.namespaces import remove_tree
from tests.support.images import build, busybox_layer, directory, file, host_programs, oci_archive, tar
from tests.support.waiting import until

needs_ids = pytest.mark.skipif(subordinate_ranges() is None, reason="this user has no subordinate ids")
#: As database images begin: as root, to take over the data, and then as their own user.
ENTRY_POINT = """#!/bin/sh -e
if [ "$(id -u)" = 0 ]; then
    chown -R app:app .
    exec /bin/drop --reuid app --regid app --clear-groups "$0" "$@"
fi
exec "$@"
"""


def dropping_root(*layers):
    entry = tar(*host_programs(drop="setpriv"), file("entry", ENTRY_POINT, 0o755), directory("data"))
    return build(
        busybox_layer(), entry, *layers, Entrypoint=["/entry"], WorkingDir="/data", Env=["PATH=/bin"]
    )


@pytest.fixture(scope="module")
def cluster(registry, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_CACHE", str(cache))
        patch.setenv("DOCKER_CONFIG", str(cache / "no-logins"))
        with Cluster(
            offline=True, fast_probes=True, images={"redis:*": f"{registry.host}/redis:7"}
        ) as cluster:
            yield cluster
    remove_tree(cache)


def covey(*arguments, input=None):
    command = [sys.executable, "-c", "from covey.cli.main import main; main()", *arguments]
    return subprocess.run(command, input=input, stdout=subprocess.PIPE, check=True).stdout.decode()


def start(cluster, name, image, **container):
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image, **container}]}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def status_of(cluster, name):
    return dig(cluster.get(name), "status", "containerStatuses", default=[{}])[0]


def output_of(cluster, name, image, **container):
    start(cluster, name, image, **container)
    ended = until(lambda: dig(status_of(cluster, name), "state", "terminated"))
    assert ended["exitCode"] == 0, (ended, cluster.logs(name))
    return cluster.logs(name).splitlines()


@pytest.mark.parametrize(
    ("name", "container", "expected"),
    [
        ("as-built", {}, "entry cmd image /srv"),
        ("args", {"args": ["mine"], "env": [{"name": "FROM", "value": "pod"}]}, "entry mine pod /srv"),
        ("command", {"command": ["echo", "only"]}, "only"),
        ("directory", {"workingDir": "/tmp"}, "entry cmd image /tmp"),
    ],
)
def test_a_pod_overrides_what_its_image_says(cluster, registry, name, container, expected):
    entry_point = ["sh", "-c", 'echo entry "$0" "$FROM" "$PWD"']
    image = build(busybox_layer(), Entrypoint=entry_point, Cmd=["cmd"], Env=["FROM=image"], WorkingDir="/srv")
    assert output_of(cluster, name, registry.push("settings:1", image), **container) == [expected]
    assert status_of(cluster, name)["imageID"] == f"{registry.host}/settings@{image.digest}"


def test_the_images_user_owns_its_files(cluster, registry):
    home = tar(directory("home/app", 0o700, uid=1000, gid=1001))
    script = 'id -u; id -g; echo "$HOME"; touch ~/mine && stat -c %u:%g ~/mine'
    name = registry.push("user:1", build(busybox_layer(), home, User="app", Cmd=["sh", "-c", script]))
    assert output_of(cluster, "user", name) == ["1000", "1001", "/home/app", "1000:1001"]


@needs_ids
def test_an_entry_point_can_chown_and_drop_root(cluster, registry):
    script = "id -u; stat -c %U:%G .; touch here && echo wrote; touch /etc/passwd 2>/dev/null || echo refused"
    lines = output_of(cluster, "drops", registry.push("drops:1", dropping_root()), args=["sh", "-c", script])
    assert lines == ["1000", "app:app", "wrote", "refused"]


def test_a_container_sees_many_layers_and_changes_none(cluster):
    steps = [tar(file(f"steps/{number}"), file(f"steps/.wh.{number - 2}")) for number in range(60)]
    archive = oci_archive(
        build(busybox_layer(), *steps, Cmd=["sh", "-c", "ls /steps; rm -r /steps"]), "tall:1"
    )
    assert covey("image", "load", "-", input=archive) == "Loaded docker.io/library/tall:1\n"
    for name in ("tall-first", "tall-second"):
        assert output_of(cluster, name, "tall:1") == ["58", "59"]
        assert "0 removed" in covey("image", "prune", "--all")


@pytest.mark.parametrize(
    ("name", "image", "policy", "reason", "cause"),
    [
        ("missing", "HOST/absent:1", "IfNotPresent", "ErrImagePull", "not found: 404"),
        ("forged", "HOST/forged:2", "IfNotPresent", "ErrImagePull", "wrong digest"),
        ("remote", "registry.invalid/app:1", "IfNotPresent", "ErrImagePull", "--offline"),
        ("never", "HOST/absent:1", "Never", "ErrImageNeverPull", "covey image load"),
        ("misnamed", "HOST/App:1", "IfNotPresent", "InvalidImageName", "must be lowercase"),
    ],
)
def test_a_failed_pull_shows_its_cause(cluster, registry, name, image, policy, reason, cause):
    if name == "forged":
        registry.push("forged:2", build(tar(file("a")), diff_ids=[f"sha256:{'0' * 64}"]))
    start(cluster, name, image.replace("HOST", registry.host), imagePullPolicy=policy)
    until(lambda: dig(status_of(cluster, name), "state", "waiting", "reason") == reason)
    assert cause in status_of(cluster, name)["state"]["waiting"]["message"]
    assert cause in cluster.why(name)
    cluster.delete(name, force=True)


async def test_the_http_client_streams_with_an_images_pod(cluster, registry):
    server = ["sh", "-c", "echo serving; exec nc -ll -p 7 -e wc -c"]
    start(cluster, "streams", registry.push("streams:1", build(busybox_layer(), Cmd=server)))
    key, data = Key("default", "streams"), bytes(3_000_000)
    until(lambda: dig(status_of(cluster, "streams"), "state", "running"))
    async with HttpClient(load_kubeconfig(cluster.kubeconfig)) as client:
        async with aclosing(await client.logs(key, "main", LogOptions(follow=True))) as log:
            assert await anext(log) == b"serving\n"

        session = await client.exec(key, "main", ["sh", "-c", "wc -c >&2; exit 3"], stdin=True)
        await session.write(data)
        await session.close_stdin()
        assert (await session.read(), await session.wait()) == ((Channel.STDERR, b"3000000\n"), 3)
        await session.close()

        reader, writer = await client.connect(key, 7)
        writer.write(data)
        writer.write_eof()
        assert await reader.read() == b"3000000\n"
        writer.close()
        reader, writer = await client.connect(key, 8)
        with pytest.raises(ConnectionResetError, match="refused"):
            await reader.read()
    cluster.delete("streams", force=True)


def test_replicated_redis(cluster, registry):
    # Debian's redis-server is a link to this program, which goes by the name that it is called by.
    programs = host_programs(**{"redis-server": "redis-check-rdb", "redis-cli": "redis-cli"})
    registry.push("redis:7", dropping_root(tar(*programs)))
    service, redis = yaml.safe_load_all(Path(__file__).with_name("redis.yaml").read_text())
    if subordinate_ranges() is None:
        redis["spec"]["template"]["spec"]["securityContext"] = {"runAsUser": 1000}
    cluster.apply(service, redis)
    cluster.wait("statefulset/redis")

    def ask(ordinal, *words):
        return cluster.exec(f"redis-{ordinal}", "redis-cli", *words, check=False).stdout.strip()

    assert ask(0, "set", "bird", "quail") == "OK"
    until(lambda: ask(1, "get", "bird") == ask(2, "get", "bird") == "quail")
    assert ask(1, "set", "bird", "grouse").startswith("READONLY")
    assert cluster.exec("redis-0", "stat", "-c", "%u", "/data/appendonlydir").stdout == "1000\n"

    # The primary comes back at a new address with its data, and the replicas find it again.
    before = uid_of(cluster.get("redis-0"))
    cluster.delete("redis-0")
    until(
        lambda: any(uid_of(pod) != before for pod in cluster.list("pods", "apps.kubernetes.io/pod-index=0"))
    )
    cluster.wait("statefulset/redis")
    assert ask(0, "append", "bird", "s") == "6"
    until(lambda: ask(1, "get", "bird") == ask(2, "get", "bird") == "quails")
