import pytest

from covey.api.terminal_text import printable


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
