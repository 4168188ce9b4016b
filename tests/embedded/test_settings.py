from pathlib import Path

import pytest

from covey.api.errors import CoveyError
from covey.api.text import printable
from covey.embedded.settings import Settings, parse_image_rule
from covey.linux.ids import IdRange, delegated_range

FORMAT_1 = (Path(__file__).parent / "formats/settings-1.json").read_bytes()


def test_format_1_opens_whole():
    settings = Settings.decode(FORMAT_1, "settings.json")
    assert settings == Settings(6, 2, (("*/etcd:*", "host"),), True, False, True, 40001, "127.9.8.7")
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


@pytest.mark.parametrize(
    ("table", "found"),
    [
        ("other:100000:65536\nme:165536:65536\n", IdRange(1, 165536, 65536)),
        ("# note\r\n\r\n1000:5000:10\r\nme:200000:1000000\r\n", IdRange(1, 200000, 65536)),
        ("me:x:1\nme:1:0\nmeme:1:10", None),
    ],
)
def test_the_users_subordinate_range(table, found):
    assert delegated_range(table, ("me", "1000")) == found


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("tab\tand naïve [bold]\r\n", "tab\tand naïve [bold]\n"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("over\rwrite\x1b]52;c;\x07\x9b", r"over\rwrite\x1b]52;c;\x07\x9b"),
        ("\u202eturned \udcff", r"\u202eturned \udcff"),
    ],
)
def test_text_stays_text(text, shown):
    assert printable(text) == shown
