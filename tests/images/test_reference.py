import pytest

from covey.images.errors import ImageError
from covey.images.reference import parse_reference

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
