"""The shell that the sets' controllers share."""

import pytest

from covey.api.objects import controller_of, uid_of
from covey.controllers.common.sets.members import MemberIndex
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.controllers.common.sets.scenario import READY, Scenario
from tests.support.set_manifests import lws, statefulset


def test_a_stale_set_does_not_adopt(fake_cluster):
    web = fake_cluster.create(statefulset(replicas=1))
    fake_cluster.patch(fake_cluster.pods()["web-0"], {"metadata": {"ownerReferences": None}})
    fake_cluster.remove(web)
    fake_cluster.process.run(lagging={"StatefulSet"})
    assert controller_of(fake_cluster.pods()["web-0"]) is None


@pytest.mark.parametrize("manifest", [statefulset(replicas=60), lws(replicas=60, size=2, burst="1")])
def test_a_change_to_one_member_rereads_no_other(monkeypatch, manifest):
    fake_cluster, reads, put = Scenario(), [], MemberIndex.put
    monkeypatch.setattr(MemberIndex, "put", lambda *args: (reads.append(args[1]), put(*args)))
    fake_cluster.start(StatefulSetController, LeaderWorkerSetController)
    fake_cluster.create(manifest)
    ready = set()
    while fresh := [pod for pod in fake_cluster.pods().values() if uid_of(pod) not in ready]:
        ready.add(uid_of(fake_cluster.patch(fresh[0], {"status": READY})))
    fake_cluster.process.kill()
    assert set(reads) == set(range(60))
    assert max(map(reads.count, range(60))) <= 8
