import pytest

from covey.api.objects import name_of
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.controllers.common.sets.scenario import Scenario
from tests.support.set_manifests import CLAIM, lws, statefulset


def retention(when_deleted):
    return {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted}}


@pytest.mark.parametrize(
    ("manifest", "retain", "claims"),
    [
        (
            statefulset("x", 2, "all", volumeClaimTemplates=[CLAIM], **retention("Delete")),
            retention("Retain"),
            2,
        ),
        (
            lws(size=2, volumeClaimTemplates=[CLAIM], **retention("Delete")),
            {"leaderWorkerTemplate": retention("Retain")},
            4,
        ),
    ],
)
def test_a_change_to_retain_saves_the_claims_of_pods_that_were_scaled_away(manifest, retain, claims):
    cluster = Scenario()
    cluster.start(StatefulSetController, LeaderWorkerSetController)
    made = cluster.create(manifest)
    for spec in ({}, {"replicas": 1}, retain):
        cluster.patch(made, {"spec": spec})
        cluster.make_all_ready()
    assert "x-1" not in cluster.pods()
    cluster.remove(made)
    cluster.settle()
    cluster.process.kill()
    assert len(set(map(name_of, cluster.all("PersistentVolumeClaim")))) == claims
