import pytest
from yarl import URL

from covey.images.transport import why_url_is_forbidden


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
