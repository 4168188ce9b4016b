"""Today's signatures, commands, flags and JSON fields include all that 0b619be had."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "0b619be/surface.json").read_text())


@pytest.fixture(scope="module")
def today():
    return json.loads(subprocess.check_output([sys.executable, HERE / "surface.py"], timeout=120))


@pytest.mark.parametrize("part", ["commands", "json"])
def test_nothing_is_gone(today, part):
    assert set(RELEASED[part]) - set(today[part]) == set()


def test_every_call_still_binds_as_it_did(today):
    for name, old in RELEASED["python"].items():
        new = today["python"][name]
        if old is None:
            assert new is None, name
            continue
        assert new["positional"][: len(old["positional"])] == old["positional"], name
        before, now = ({*signature["positional"], *signature["keyword"]} for signature in (old, new))
        assert before <= now, name
        assert all("=" in added or added.startswith("*") for added in now - before), name
