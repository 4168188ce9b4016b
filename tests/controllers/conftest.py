import pytest

from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from tests.controllers.common.sets.scenario import Scenario
from tests.controllers.statefulset.burstless_controller import burstless_statefulset_controller


@pytest.fixture
def fake_cluster():
    scenario = Scenario()
    scenario.start(burstless_statefulset_controller, BurstGateController, LeaderWorkerSetController)
    yield scenario
    scenario.process.kill()
