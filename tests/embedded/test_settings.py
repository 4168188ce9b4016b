from pathlib import Path

import pytest

from covey.api.errors import CoveyError
from covey.embedded.settings import Settings, add_rules, check_entrypoint_rules, parse_image_rule

FORMAT_1 = (Path(__file__).parent / "formats/settings-1.json").read_bytes()


def test_format_1_opens_whole():
    settings = Settings.decode(FORMAT_1, "settings.json")
    assert settings == Settings(
        6, 2, (("*/etcd:*", "host"),), offline=True, fast_probes=True, api_port=40001, address="127.9.8.7"
    )
    assert Settings.decode(settings.encode().encode(), "again") == settings


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FORMAT_1.replace(b'"format": 1', b'"format": 2'), "has format 2.*upgrade covey"),
        (FORMAT_1[:40], "is damaged"),
        (b"[]", "is damaged"),
        (FORMAT_1.replace(b'"zones": 2', b'"zones": 0'), "zones must be from 1 to 26, not 0"),
    ],
)
def test_unreadable_settings_name_the_cause(data, message):
    with pytest.raises(CoveyError, match=message):
        Settings.decode(data, "settings.json")


@pytest.mark.parametrize("text", ["redis", "=host", "redis="])
def test_an_image_rule_needs_both_sides(text):
    with pytest.raises(CoveyError, match="GLOB=TARGET"):
        parse_image_rule(text)


@pytest.mark.parametrize("command", ["", " ", "''", "sh -c 'open", "a\0b"])
def test_an_entry_point_must_be_a_command(command):
    with pytest.raises(CoveyError, match="entry point for 'a' is not a command"):
        check_entrypoint_rules([("a", command)])


def test_added_rules_come_first_and_replace_those_of_their_glob():
    assert add_rules([("b", "new")], [("a", "old"), ("b", "old")]) == (("b", "new"), ("a", "old"))
