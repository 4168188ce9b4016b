"""`pytest --covey-inside`, as an ordinary user, alone and under xdist."""

import os
import shutil
import socket

import pytest

from tests.slow.test_new_user import from_wheel, install, shelf, shell_of_ordinary_user  # noqa: F401
from tests.support.programs import ROOT


@pytest.fixture(scope="module")
def home(shelf):  # noqa: F811
    (path := shelf / "inside").mkdir()
    install(shelf, path, from_wheel)
    shutil.copy(ROOT / "tests/testing/inside_suite.py", path / "test_suite.py")
    return path


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a user subordinate ids")
@pytest.mark.parametrize(
    ("options", "subordinate_ids"), [("--covey-inside", False), ("-o covey_inside=true -n 1", True)]
)
def test_an_ordinary_user_goes_inside(home, options, subordinate_ids):
    shell = shell_of_ordinary_user(home, subordinate_ids)
    with socket.create_server(("127.0.0.1", 0)) as on_host:
        port = on_host.getsockname()[1]
        facts = f"EXPECTED_UID=$(id -u) EXPECTED_RANGES={1 + subordinate_ids} HOST_PORT={port}"
        assert "5 passed" in shell(f"{facts} python -m pytest -p no:asyncio test_suite.py {options}")
