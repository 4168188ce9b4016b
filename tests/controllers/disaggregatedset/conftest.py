import pytest

from covey.controllers.disaggregatedset.controller import DisaggregatedSetController
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from tests.support.set_cluster import run_set_cluster


@pytest.fixture
async def set_cluster(client, caplog):
    async with run_set_cluster(client, LeaderWorkerSetController, DisaggregatedSetController) as cluster:
        yield cluster
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
