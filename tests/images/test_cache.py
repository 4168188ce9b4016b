"""`covey image`, and the cache under several clusters."""

import gzip
import io
import json
import os
import select
import subprocess
import sys
import tarfile

import pytest
from typer.testing import CliRunner

from covey.api.errors import CoveyError
from covey.cli.image import app
from covey.images.cache import ImageCache
from covey.images.prune import prune
from covey.linux.ids import subordinate_ranges
from tests.support.images import (
    ARCHITECTURE,
    build,
    digest,
    directory,
    file,
    index,
    oci_archive,
    symlink,
    tar,
)

LAYER = tar(file("hello", "world"))
IMAGE = build(LAYER, Cmd=["hello"])
#: A program that acts like a cluster: it enters a user namespace and holds an image until its input ends.
USER = """
import asyncio, json, sys
from covey.images.service import ImageService, default_cache
from covey.linux import namespaces
if sys.argv[2] == "one-id":
    namespaces.subordinate_ranges = lambda: None
namespaces.enter_user_namespace()
store = ImageService(default_cache(), offline=True)
image = asyncio.run(store.ensure(sys.argv[1], "IfNotPresent", [], lambda _: None))
owners = {path.name: [path.stat().st_uid, path.stat().st_gid] for path in image.layers[-1].rglob("*")}
print(json.dumps({"layers": list(map(str, image.layers)), "owners": owners}), flush=True)
sys.stdin.read()
"""


def covey_image(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.fixture
def load(tmp_path):
    def load(data, *options):
        (tmp_path / "image.tar").write_bytes(data)
        return covey_image("load", tmp_path / "image.tar", *options)

    return load


@pytest.fixture
def start_user():
    processes = []

    def start(name, ids="all-ids"):
        command = [sys.executable, "-c", USER, name, ids]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()
    covey_image("prune", "--all")  # pytest could not remove the files of subordinate ids


def contents(cache_directory):
    cache = ImageCache(cache_directory)
    return [
        path for part in (cache.blobs, cache.layers, cache.names, cache.leases) for path in part.iterdir()
    ]


def docker_archive(tags, layer=LAYER):
    config = json.dumps(
        {
            "os": "linux",
            "rootfs": {"type": "layers", "diff_ids": [digest(LAYER)] * 2},
            "config": {"Cmd": ["hello"]},
        }
    )
    manifest = [{"Config": "c.json", "RepoTags": tags, "Layers": ["1/layer.tar", "2/layer.tar"]}]
    repeated = symlink("2/layer.tar", "../1/layer.tar")
    return tar(
        repeated,
        file("1/layer.tar", layer),
        file("c.json", config),
        file("manifest.json", json.dumps(manifest)),
    )


ARCHIVES = {
    "oci": (oci_archive(IMAGE, "app:1"),),
    "oci-index": (
        oci_archive(index(**{"mips": build(tar()), ARCHITECTURE: IMAGE}), "docker.io/library/app:1"),
    ),
    "oci-named": (oci_archive(IMAGE, "latest"), "--name", "app:1"),
    "docker": (docker_archive(["app:1"]),),
    "docker-gzip": (gzip.compress(docker_archive(["app:1"])),),
}


@pytest.mark.parametrize("kind", ARCHIVES)
async def test_a_loaded_image_runs_without_a_registry(load, ensure, kind):
    assert load(*ARCHIVES[kind]) == "Loaded docker.io/library/app:1\n"
    image = await ensure("app:1", "Never")
    assert ((image.layers[-1] / "hello").read_text(), image.cmd) == ("world", ("hello",))


def test_a_layout_loads_from_a_folder_and_an_archive_from_a_pipe(tmp_path):
    with tarfile.open(fileobj=io.BytesIO(oci_archive(IMAGE, "folder:1"))) as archive:
        archive.extractall(tmp_path / "layout")
    covey_image("load", tmp_path / "layout")
    command = [sys.executable, "-c", "from covey.cli.image import app; app()", "load", "-"]
    piped = subprocess.run(command, input=docker_archive(["a", "b:2"]), capture_output=True, check=True)
    assert b"imagePullPolicy: IfNotPresent" in piped.stderr
    names = [line.split()[0].rpartition("/")[2] for line in covey_image("list").splitlines()]
    assert names == ["NAME", "a:latest", "b:2", "folder:1"]


BAD_ARCHIVES = {
    "not a whole tar archive": oci_archive(IMAGE, "app:1")[:1600],
    "not a whole tar archive: empty": b"",
    "neither index.json nor manifest.json": LAYER,
    "give one with --name": docker_archive(None),
    "is not an image name": docker_archive(["../../Up"]),
    "wrong digest: a layer": docker_archive(["app:1"], tar(file("hello", "other"))),
    "wrong digest: blobs/sha256/": oci_archive(IMAGE, "app:1").replace(b'["hello"]', b'["other"]'),
    "it lacks etc/passwd": tar(file("manifest.json", '[{"Config": "/etc/passwd"}]')),
    "manifest.json is malformed": tar(file("manifest.json", "[1]")),
}


@pytest.mark.parametrize("cause", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_whole(load, cache_directory, cause):
    with pytest.raises(CoveyError, match=rf"cannot load .*image.tar: .*{cause}"):
        load(BAD_ARCHIVES[cause])
    assert contents(cache_directory) == []


async def test_offline_uses_the_cache_even_for_always(load, ensure):
    with pytest.raises(
        CoveyError, match="not in the cache, and --offline allows only registries on loopback"
    ):
        await ensure("registry.invalid/app:1", "Always")
    load(oci_archive(IMAGE, "registry.invalid/app:1"))
    assert (await ensure("registry.invalid/app:1", "Always")).cmd == ("hello",)


async def test_a_cache_of_format_1_is_read(cache_directory, ensure):
    root = cache_directory / "images/v1"
    for name in ("blobs", "names"):
        (root / name).mkdir(parents=True)
    config = b'{"rootfs": {"type": "layers", "diff_ids": ["%s"]}}' % digest(LAYER).encode()
    blobs = [{"digest": digest(data), "size": len(data)} for data in (config, LAYER)]
    for data in (config, LAYER):
        (root / "blobs" / digest(data).replace(":", "-")).write_bytes(data)
    record = {"name": "r.invalid/a:1", "digest": "", "loaded": True, "storedAt": 0, "config": blobs[0]}
    path = root / "names" / digest(b"r.invalid/a:1").replace(":", "-")
    path.write_text(json.dumps({**record, "layers": blobs[1:]}))
    assert (await ensure("r.invalid/a:1", "Never")).id == digest(config)


def test_prune_keeps_what_a_damaged_record_may_name(load, cache_directory):
    load(oci_archive(IMAGE, "loaded:1"))
    cache = ImageCache(cache_directory)
    [record] = cache.names.iterdir()
    record.write_text("{")
    with pytest.raises(CoveyError, match="is damaged, and may name a loaded image"):
        prune(cache, loaded_too=False)
    assert list(cache.blobs.iterdir())
    prune(cache, loaded_too=True)
    assert contents(cache_directory) == []


def test_prune_spares_what_is_loaded_or_in_use(registry, load, start_user, cache_directory):
    load(oci_archive(IMAGE, "loaded:1"))
    private = tar(directory("private", 0o700, uid=999, gid=998), file("private/key", uid=999, gid=998))
    used, unused = (
        registry.push(f"{name}:1", build(LAYER, private, User=name)) for name in ("used", "unused")
    )
    running, killed = start_user(used), start_user(unused)
    layers = json.loads(running.stdout.readline())["layers"]
    assert json.loads(killed.stdout.readline())["layers"] == layers
    killed.kill()
    killed.wait()

    assert covey_image("prune").startswith(f"Removed {unused}\n1 removed, 2 kept")
    assert [line.split()[-2:] for line in covey_image("list").splitlines()[1:]] == [
        ["pulled", "yes"],
        ["loaded", "no"],
    ]
    load(oci_archive(IMAGE, used))  # the name moves on, while the old image still runs
    covey_image("prune", "--all")
    assert [os.listdir(layer) for layer in layers] == [["hello"], ["private"]]

    running.kill()
    running.wait()
    covey_image("prune", "--all")
    assert contents(cache_directory) == []


def test_files_have_their_owners_where_there_are_ids_for_them(load, start_user):
    load(
        oci_archive(
            build(tar(directory("data", 0o500, uid=999, gid=998), file("data/x", uid=1 << 20))), "app:1"
        )
    )
    one, many = (json.loads(start_user("app:1", ids).stdout.readline()) for ids in ("one-id", "all-ids"))
    assert one["owners"] == {"data": [0, 0], "x": [0, 0]}
    if subordinate_ranges() is None:
        pytest.skip("this user has no subordinate ids")
    assert many["owners"] == {"data": [999, 998], "x": [65534, 0]}


def test_clusters_pull_one_image_at_once_while_prune_runs(registry, start_user):
    layers = [tar(*(file(f"{layer}/{number}", str(number)) for number in range(100))) for layer in range(3)]
    name = registry.push("contended:1", build(*layers))
    users = [start_user(name) for _ in range(3)]
    waiting = [user.stdout for user in users]
    while waiting:
        covey_image("prune", "--all")
        waiting = [pipe for pipe in waiting if pipe not in select.select(waiting, [], [], 0.02)[0]]
    (paths,) = {tuple(json.loads(user.stdout.readline())["layers"]) for user in users}
    covey_image("prune", "--all")
    assert [len(os.listdir(f"{path}/{layer}")) for layer, path in enumerate(paths)] == [100] * 3


ON_A_SMALL_DISK = """
import asyncio, sys
from covey.images.errors import ImageError
from covey.images.service import ImageService, default_cache
from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace
from covey.linux.syscalls import mount
enter_user_namespace()
enter_mount_namespace()
default_cache().mkdir()
mount("tmpfs", default_cache(), "tmpfs", options="size=1m")
async def main(store):
    for name in sys.argv[1:]:
        try:
            print(len((await store.ensure(name, "IfNotPresent", [], lambda _: None)).layers))
        except ImageError as error:
            print(error.reason, error)
asyncio.run(main(ImageService(default_cache(), offline=True)))
"""


def test_a_full_disk_fails_the_pull_and_gives_the_space_back(registry):
    contents = {"download": os.urandom(2 << 20), "unpacked": bytes(2 << 20), "fits": os.urandom(300_000)}
    names = [registry.push(f"full:{tag}", build(tar(file("data", data)))) for tag, data in contents.items()]
    *failed, fitted = subprocess.check_output([sys.executable, "-c", ON_A_SMALL_DISK, *names]).splitlines()
    assert [(line[:12], line[-23:]) for line in failed] == [(b"ErrImagePull", b"No space left on device")] * 2
    assert fitted == b"1"
