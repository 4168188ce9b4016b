import pytest

from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.workloads.stage import staged


@pytest.fixture
async def stage(client, caplog):
    async with staged(client, StatefulSetController, LeaderWorkerSetController) as running_stage:
        yield running_stage
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
