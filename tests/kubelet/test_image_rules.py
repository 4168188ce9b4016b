from pathlib import Path

import pytest

from covey.kubelet.config import KubeletConfig
from covey.kubelet.container.image_rules import first_match, map_image

DIGEST = "sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("glob", "image", "matches"),
    [
        ("mongo:*", "docker.io/library/mongo:8.0", True),
        ("mongo:*", "index.docker.io/mongo:8.0", True),
        ("mongo:*", "mongo", True),
        ("mongo", "docker.io/library/mongo:latest", True),
        ("mongo:8.0", f"docker.io/library/mongo:8.0@{DIGEST}", True),
        ("docker.io/library/mongo:*", "mongo:8.0", True),
        ("valkey/valkey:*", "docker.io/valkey/valkey:8", True),
        ("Not An*", "Not An Image", True),
        ("mongo", "mongo:8.0", False),
        ("mongo:*", "example.com/library/mongo:8.0", False),
        ("mongo:*", "bitnami/mongo:8.0", False),
        ("docker.io/*", "host", False),
    ],
)
def test_a_glob_matches_any_spelling_of_an_image(glob, image, matches):
    assert bool(first_match(image, [(glob, "host")])) == matches


def test_only_an_image_that_runs_as_host_gets_an_entry_point():
    images, entrypoints = (("a:*", "host"), ("*", "b:2")), (("*", "serve 'two words'"),)
    config = KubeletConfig(Path(), "", Path(), images, entrypoints=entrypoints)
    assert map_image("a:1", config) == map_image("host", config) == ("host", ("serve", "two words"))
    assert map_image("b:1", config) == ("b:2", ())
