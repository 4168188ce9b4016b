"""Fixtures that run controllers against the `client` fixture."""

import pytest

from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.support.control_plane import prepare
from tests.support.set_cluster import run_set_cluster


@pytest.fixture
async def idle_control_plane(client):
    return await prepare(client)


@pytest.fixture
async def control_plane(idle_control_plane, caplog):
    async with idle_control_plane.running():
        yield idle_control_plane
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture
async def set_cluster(client, caplog):
    async with run_set_cluster(client, StatefulSetController, LeaderWorkerSetController) as cluster:
        yield cluster
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
