import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.images.errors import BadImage
from covey.images.manifests import parse_config, parse_manifest
from tests.support.images import OCI, build, tar

SHA = "sha256:" + "a" * 64


def index_of(*platforms):
    entries = [
        {"mediaType": f"{OCI}.manifest.v1+json", "digest": SHA, "size": position}
        | {"platform": dict(zip(("os", "architecture", "variant"), name.split("/"), strict=False))}
        for position, name in enumerate(platforms)
    ]
    return json.dumps({"schemaVersion": 2, "manifests": entries}).encode()


@pytest.mark.parametrize(
    ("machine", "platforms", "chosen"),
    [
        ("x86_64", "unknown/unknown windows/amd64 linux/386 linux/amd64/v3 linux/amd64 linux/amd64", 4),
        ("x86_64", "linux/arm64 linux/amd64/v4 linux/amd64/v3", 2),
        ("aarch64", "linux/amd64 linux/arm/v7 linux/arm64/v8", 2),
        ("armv7l", "linux/arm/v5 linux/arm/v6 linux/arm64", 1),
        ("s390x", "linux/amd64 linux/s390x", 1),
    ],
)
def test_the_best_platform_is_chosen(machine, platforms, chosen):
    assert parse_manifest(index_of(*platforms.split()), machine).size == chosen


def test_an_index_without_this_platform_says_what_it_has():
    with pytest.raises(BadImage, match=r"no image for linux/amd64; the index has linux/arm64$"):
        parse_manifest(index_of("linux/arm64", "unknown/unknown"), "x86_64")


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    value = value.copy()
    value[path[0]] = replaced(value[path[0]], path[1:], new)
    return value


IMAGE = build(tar(), Entrypoint=["a"], Env=["A=b"], User="u", Volumes={"/data": {}})


MANIFEST = parse_manifest(IMAGE.manifest)


@given(st.data(), st.sampled_from([None, 1, -1, 1.5, True, "", "../../x", "a\0", [], [1], {}, {"a": 1}]))
def test_a_document_of_any_shape_is_refused_or_safe(data, junk):
    original = data.draw(
        st.sampled_from([IMAGE.manifest, index_of("linux/amd64"), next(iter(IMAGE.blobs.values()))])
    )
    document = json.loads(original)
    changed = json.dumps(replaced(document, data.draw(st.sampled_from(list(paths(document)))), junk)).encode()
    with suppress(BadImage):
        if "rootfs" in document:
            config = parse_config(changed, MANIFEST)
            assert all(isinstance(word, str) and "\0" not in word for word in (*config.env, config.user))
        else:
            assert "../" not in repr(parse_manifest(changed, "x86_64"))
