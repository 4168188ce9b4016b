"""Pulls from Debian's docker-registry."""

import asyncio

import pytest

from covey.images.cache import ImageCache
from covey.images.errors import ImageError
from tests.support.images import ARCHITECTURE, build, digest, file, index, tar


def saying(text, **options):
    return build(tar(file("base", "shared")), tar(file("says", text)), **options)


def said(image):
    return (image.layers[-1] / "says").read_text()


@pytest.mark.parametrize(
    "form", [{}, {"compression": "+zstd"}, {"compression": ""}, {"docker": True}], ids=str
)
async def test_an_image_arrives_with_its_settings(registry, ensure, form):
    settings = {"Entrypoint": ["run"], "Cmd": ["-v"], "Env": ["A=b"], "User": "app", "WorkingDir": "/srv"}
    built = saying("hello", **form, **settings, StopSignal="SIGQUIT", Volumes={"/data": {}})
    name, progress = registry.push("forms:1", built), []
    image = await ensure(name, on_progress=progress.append)
    assert (said(image), (image.layers[0] / "base").read_text()) == ("hello", "shared")
    assert (image.entrypoint, image.cmd, image.env, image.user) == (("run",), ("-v",), ("A=b",), "app")
    assert (image.working_dir, image.stop_signal, image.volumes) == ("/srv", "SIGQUIT", ("/data",))
    assert image.id == f"{registry.host}/forms@{built.digest}"
    assert progress[0] == f'Pulling image "{name}"'
    assert progress[1].endswith(" MB")
    assert progress[-1] == f'Unpacking image "{name}": layer 2 of 2'


async def test_an_index_gives_this_machines_image(registry, ensure):
    built = index(**{"mips": saying("other"), ARCHITECTURE: saying("ours")})
    image = await ensure(registry.push("multi:1", built))
    assert (said(image), image.id) == ("ours", f"{registry.host}/multi@{built.digest}")
    assert await ensure(image.id, "Never") == image


async def test_a_digest_outranks_a_tag(registry, ensure):
    registry.push("pinned:1", old := saying("old"))
    name = registry.push("pinned:1", saying("new"))
    assert said(await ensure(f"{name}@{old.digest}")) == "old"


async def test_pull_policies(registry, ensure):
    name, progress = registry.push("policies:1", saying("first")), []
    with pytest.raises(ImageError, match="not present with pull policy of Never") as caught:
        await ensure(name, "Never")
    assert caught.value.reason == "ErrImageNeverPull"
    first = await ensure(name)
    registry.push("policies:1", saying("second"))
    assert await ensure(name, on_progress=progress.append) == first == await ensure(name, "Never")
    assert progress == []
    second = await ensure(name, "Always")
    assert (said(first), said(second)) == ("first", "second")
    assert second.layers[0] == first.layers[0]


async def test_a_missing_image_is_named(registry, ensure):
    with pytest.raises(ImageError, match=r'image ".*/absent:1": not found: 404 .*manifest unknown') as caught:
        await ensure(f"{registry.host}/absent:1")
    assert caught.value.reason == "ErrImagePull"


async def test_a_repeated_layer_gets_a_directory_each_time(registry, ensure):
    image = await ensure(registry.push("twice:1", build(tar(file("a")), tar(file(".wh.a")), tar(file("a")))))
    assert len(set(image.layers)) == 3


async def test_an_image_cannot_pass_off_its_layer_as_anothers(registry, ensure):
    honest = build(layer := tar(file("says", "honest")))
    forged = build(tar(file("says", "forged")), diff_ids=[digest(layer)])
    with pytest.raises(ImageError, match="wrong digest: the unpacked layer"):
        await ensure(registry.push("forged:1", forged))
    assert said(await ensure(registry.push("honest:1", honest))) == "honest"


async def test_damage_to_the_cache_is_noticed_and_mended(registry, ensure, cache_directory):
    name, cache = registry.push("damaged:1", saying("whole")), ImageCache(cache_directory)
    image = await ensure(name)
    image.layers[-1].parent.rename(cache_directory / "moved-away")
    blob = cache.blob(cache.records()[0].manifest.layers[-1])
    blob.write_bytes(bytes(blob.stat().st_size))
    with pytest.raises(ImageError, match="was damaged, and has been dropped"):
        await ensure(name)
    assert said(await ensure(name)) == "whole"


async def test_an_unusable_cache_is_named(ensure, cache_directory):
    cache_directory.write_text("a file")
    with pytest.raises(ImageError, match=f"cannot use the image cache in {cache_directory}: Not a directory"):
        await ensure("127.0.0.1:1/app:1", "Never")


async def test_replicas_share_one_pull(registry, ensure):
    name, progress = registry.push("replicas:1", saying("once")), []
    images = await asyncio.gather(*(ensure(name, on_progress=progress.append) for _ in range(20)))
    assert len(set(images)) == 1
    assert sum("Unpacking" in line for line in progress) == 2
