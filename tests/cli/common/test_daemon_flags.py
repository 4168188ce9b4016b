import pytest
import typer

from covey.cli.common.daemon_flags import parse_listen_address


def test_listen_addresses():
    assert [parse_listen_address(text) for text in (":80", "a.b:0", "[::1]:1")] == [
        ("", 80),
        ("a.b", 0),
        ("::1", 1),
    ]
    for text in ("80", "a:", ":65536", "::1:80", "127..1:80", ".:80", "[1..1]:80", f"{'a' * 64}:80"):
        with pytest.raises(typer.BadParameter):
            parse_listen_address(text)
