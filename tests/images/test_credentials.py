import base64
import json

import pytest

from covey.images.credentials import credentials_from_secrets
from covey.images.reference import parse_reference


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
