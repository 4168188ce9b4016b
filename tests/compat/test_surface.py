"""Today's signatures, commands, flags and JSON fields include all that each release had."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat import RELEASES

HERE = Path(__file__).parent


@pytest.fixture(params=RELEASES)
def released(request):
    return json.loads((HERE / request.param / "surface.json").read_text())


@pytest.fixture(scope="module")
def today():
    return json.loads(subprocess.check_output([sys.executable, HERE / "surface.py"], timeout=120))


@pytest.mark.parametrize("part", ["commands", "json"])
def test_nothing_is_gone(released, today, part):
    assert set(released[part]) - set(today[part]) == set()


def test_every_call_still_binds_as_it_did(released, today):
    for name, old in released["python"].items():
        new = today["python"][name]
        if old is None:
            assert new is None, name
            continue
        assert new["positional"][: len(old["positional"])] == old["positional"], name
        before, now = ({*signature["positional"], *signature["keyword"]} for signature in (old, new))
        assert before <= now, name
        assert all("=" in added or added.startswith("*") for added in now - before), name
