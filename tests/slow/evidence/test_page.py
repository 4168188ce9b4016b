"""The timeline page, in Chromium."""

import json
import re

import pytest

from tests.ops.timeline.samples import at, comes_up, fault, large_page, page
from tests.slow.evidence.browser import chromium

MARKUP = "</script><b id=injected>bold</b><!-- <script> @data@ &amp;"
ENTRIES = [
    *comes_up("db-0"),
    *comes_up("db-1"),
    *comes_up("web-0", 1),
    at(20, "NotReady", "web-0"),
    at(60, "Exited", "db-1", exitCode=7, message="container app exited with code 7"),
    *comes_up("db-1", 70)[1:],
    *fault(10, 30, "partition-a", "partition db-0 <-x-> web-0", "db-0", "web-0"),
]
LOGS = {pod: [(n + 0.5, f"{pod} says {n}") for n in range(100)] for pod in ("db-0", "db-1", "web-0")}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Every page must load nothing but itself, and raise no error."""
    path = tmp_path / "timeline.html"

    def show(content=None, **options):
        path.write_bytes(content or page(ENTRIES, LOGS))
        browser.open(path, **options)

    yield show
    assert {sent["request"]["url"] for sent in browser.heard("Network.requestWillBeSent")} == {path.as_uri()}
    assert not browser.heard("Runtime.exceptionThrown") + browser.heard("Log.entryAdded")


def selected(browser):
    """The selected row's source and text, which must be in view."""
    row, log = (
        browser.js(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        for selector in (".row[aria-selected=true]", "#log")
    )
    assert log["top"] - 1 <= row["top"] < row["bottom"] <= log["bottom"] + 1
    return tuple(browser.texts(".row[aria-selected=true] > span")[1:])


def test_lanes_are_grouped_and_show_states_and_faults(browser, show):
    show()
    assert browser.texts(".name")[1:] == [
        "faults",
        "statefulset/db",
        "db-0",
        "db-1",
        "statefulset/web",
        "web-0",
    ]
    drawn = browser.js(
        "[0, 1, 2].map(n => [...document.querySelectorAll(`#lane-${n} .track > *`)]"
        ".map(e => e.classList[1] ?? e.className))"
    )
    assert drawn == [
        ["starting", "ready", "band"],
        ["starting", "ready", "dead", "starting", "ready", "cross"],
        ["starting", "ready", "unready", "band"],
    ]
    assert selected(browser) == ("fault/partition-a", "started: partition db-0 <-x-> web-0")


def test_a_click_on_a_lane_jumps_to_that_time(browser, show):
    show()
    browser.click("#lane-1 .cross")
    assert selected(browser) == ("db-1", "container app exited with code 7")
    browser.click("#lane-2 .band")
    assert selected(browser) == ("web-0", "notready")


def test_it_works_from_the_keyboard(browser, show):
    show()
    browser.press("n", "n")
    assert selected(browser) == ("db-1", "container app exited with code 7")
    browser.press("Enter", "ArrowUp")
    assert selected(browser) == ("db-1", "db-1 says 59")
    assert set(browser.texts(".row > :nth-child(2)")) == {"db-1"}
    browser.press("/", *"SAYS 42", "Enter")
    assert browser.texts(".row > :last-child") == ["db-1 says 42"]
    browser.press("Escape", "End")
    assert selected(browser) == ("web-0", "web-0 says 99")
    browser.press(*["Tab"] * 4, shift=True)
    assert browser.js("document.activeElement.id") == "lanes"
    browser.press("ArrowUp", "ArrowUp", "ArrowLeft", "+")
    assert selected(browser) == ("db-0", "db-0 says 97")
    assert browser.js("lanes.scrollWidth / lanes.clientWidth") == pytest.approx(2, abs=0.01)


def test_logs_and_names_stay_text(browser, show):
    entries = [*comes_up(MARKUP), *fault(1, 2, "f", MARKUP, MARKUP)]
    show(page(entries, {MARKUP: [(3, MARKUP + "\x1b[2J\u202e")]}, title=MARKUP, why=MARKUP))
    assert not browser.texts("#injected")
    assert browser.texts(".row > :last-child")[-1] == MARKUP + r"\x1b[2J\u202e"
    for selector in ("h1", "#why pre", "#lane-0 .name", ".caption", "option:last-child"):
        assert browser.texts(selector) == [MARKUP]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_the_contrast_that_wcag_asks_for(browser, show, scheme):
    def luminance(name):
        digits = browser.js(f"getComputedStyle(document.body).getPropertyValue({json.dumps(name)})")[1:]
        parts = [int(d, 16) / 255 for d in re.findall("..", digits * (6 // len(digits)))]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    show(scheme=scheme)
    assert (luminance("--page") > 0.5) == (scheme == "light")
    for text in ("--text", "--dim", "--accent", "--alert", "--fault"):
        for background in ("--page", "--panel", "--selected"):
            darker, lighter = sorted(map(luminance, (text, background)))
            assert lighter / darker >= 4.5, (text, background)


def test_a_large_page_holds_every_line_but_draws_few(browser, show):
    show(large_page())
    assert browser.texts("#count") == ["100,602 lines"]
    assert len(browser.texts(".row")) < 100
    browser.press("/", *"=777 on set9-9")
    assert selected(browser)[0] == "set9-9"


def test_an_empty_page_opens(browser, show):
    show(page([], {}))
    browser.press("n", "Enter", "End")
    browser.js("lanes.focus()")
    browser.press("ArrowDown", "Enter", "ArrowRight")
    assert browser.texts("#detail") == ["Nothing matches."]
