"""Fixtures that run controllers against the `client` fixture."""

import pytest

from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.support.control_plane import prepare
from tests.support.set_cluster import staged


@pytest.fixture
async def idle_plane(client):
    return await prepare(client)


@pytest.fixture
async def plane(idle_plane, caplog):
    async with idle_plane.running():
        yield idle_plane
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture
async def stage(client, caplog):
    async with staged(client, StatefulSetController, LeaderWorkerSetController) as running_stage:
        yield running_stage
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
