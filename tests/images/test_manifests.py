"""The pure parts: names, platforms, documents, and which logins and addresses apply."""

import base64
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from covey.images.credentials import credentials_from_secrets
from covey.images.errors import BadImage, ImageError
from covey.images.manifests import parse_config, parse_manifest
from covey.images.reference import parse_reference
from covey.images.store import default_cache
from covey.images.transport import why_url_is_forbidden
from tests.support.images import OCI, build, tar

SHA = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "full"),
    [
        ("redis", "docker.io/library/redis:latest"),
        ("team/app:1.0", "docker.io/team/app:1.0"),
        ("index.docker.io/redis:7", "docker.io/library/redis:7"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("localhost/app", "localhost/app:latest"),
        ("Registry.example:5000/a/b__c--d", "registry.example:5000/a/b__c--d:latest"),
        ("[::1]:5000/app:V_1", "[::1]:5000/app:V_1"),
        (f"registry.example/app:ignored@{SHA}", f"registry.example/app@{SHA}"),
    ],
)
def test_names_are_completed(text, full):
    assert str(parse_reference(text)) == full
    assert parse_reference(full) == parse_reference(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Redis",
        "a b",
        "app:",
        "app@",
        "app@sha256:abc",
        "a/../b",
        "a//b",
        "http://a/b",
        "a:1\n",
        "a" * 300,
    ],
)
def test_bad_names_are_invalid(text):
    with pytest.raises(ImageError, match="is not an image name") as caught:
        parse_reference(text)
    assert caught.value.reason == "InvalidImageName"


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


def secret_for(*keys):
    auths = {key: {"username": key, "password": "p"} for key in keys}
    data = {".dockerconfigjson": base64.b64encode(json.dumps({"auths": auths}).encode()).decode()}
    return {"metadata": {"name": "s"}, "type": "kubernetes.io/dockerconfigjson", "data": data}


@pytest.mark.parametrize(
    ("key", "image", "applies"),
    [
        ("https://index.docker.io/v1/", "redis", True),
        ("https://index.docker.io/v1/", "r.example/redis", False),
        ("r.example", "r.example/app", True),
        ("r.example", "r.example:5000/app", False),
        ("r.example", "r.example.test/app", False),
        ("*.example", "r.example/app", True),
        ("*.example", "a.r.example/app", False),
        ("r.example/team", "r.example/team/app", True),
        ("r.example/team", "r.example/other/app", False),
    ],
)
def test_a_login_goes_only_to_its_registry(key, image, applies):
    logins, _ = credentials_from_secrets([secret_for(key)], parse_reference(image))
    assert bool(logins) == applies


def test_the_most_specific_login_comes_first():
    secret = secret_for("*.example", "r.example", "r.example/team")
    logins, _ = credentials_from_secrets([secret], parse_reference("r.example/team/app"))
    assert [login.username for login in logins] == ["r.example/team", "r.example", "*.example"]


@pytest.mark.parametrize(
    ("url", "from_loopback", "offline", "refusal"),
    [
        ("http://127.0.0.2:5000/", True, True, None),
        ("https://cdn.example/", True, True, "--offline"),
        ("https://localhost.example/", True, True, "--offline"),
        ("https://cdn.example/", False, False, None),
        ("http://cdn.example/", False, False, "without TLS"),
        ("http://localhost/", False, False, "this machine"),
        ("file:///x", True, False, "not an http"),
    ],
)
def test_where_a_pull_may_go(url, from_loopback, offline, refusal):
    why = why_url_is_forbidden(URL(url), registry_is_loopback=from_loopback, offline=offline)
    assert why is None if refusal is None else refusal in why


def test_the_cache_follows_xdg(monkeypatch):
    monkeypatch.delenv("COVEY_CACHE")
    monkeypatch.setenv("HOME", "/home/me")
    for xdg, expected in (("/var/me", "/var/me/covey"), ("relative", "/home/me/.cache/covey")):
        monkeypatch.setenv("XDG_CACHE_HOME", xdg)
        assert str(default_cache()) == expected
