import pytest

from covey.api.objects import condition_of, has_condition
from tests.controllers.common.sets.scenario import READY
from tests.support.set_manifests import lws, template


def test_an_lws_with_an_invalid_burst_starts_one_group_at_a_time(fake_cluster):
    fake_cluster.create(lws(size=1, burst="0"))
    assert (list(fake_cluster.pods()), list(fake_cluster.warnings())) == (["x-0"], ["InvalidBurst"])


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (lws("n" * 60), "metadata.name"),
        (lws("has.dot"), "metadata.name"),
        (lws(rollout={"maxUnavailable": 0, "maxSurge": 0}), "maxUnavailable"),
        (lws(rollout={"maxSurge": "many"}), "maxSurge"),
        (lws(subGroupPolicy={"subGroupSize": 7}), "subGroupSize"),
        (lws(workerTemplate={}), "containers"),
        (lws(workerTemplate={"spec": {"containers": "none"}}), "containers"),
    ],
)
def test_a_spec_that_can_never_run_is_reported(fake_cluster, manifest, field):
    fake_cluster.create(manifest)
    assert not fake_cluster.pods()
    [x] = fake_cluster.all("LeaderWorkerSet")
    assert field in condition_of(x, "InvalidSpec")["message"]
    assert field in fake_cluster.warnings()["InvalidSpec"]


def test_a_percentage_that_rounds_to_nothing_rolls_one_group_at_a_time(fake_cluster):
    x = fake_cluster.create(lws(replicas=3, size=1, rollout={"maxUnavailable": "25%"}))
    fake_cluster.report(READY)
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    assert (fake_cluster.stopping(), fake_cluster.warnings()) == (["x-2"], {})


def test_nulls_in_a_template_mean_nothing(fake_cluster):
    container = {"name": "main", "image": "host", "env": None, "resources": None}
    spec = {"containers": [container], "initContainers": None, "volumes": None}
    fake_cluster.create(
        lws(workerTemplate={"metadata": {"labels": None}, "spec": spec}, restartPolicy="Default")
    )
    assert (len(fake_cluster.pods()), fake_cluster.warnings()) == (6, {})


def test_a_bad_edit_stops_nothing_and_its_correction_resumes(fake_cluster):
    x = fake_cluster.create(lws(size=1))
    fake_cluster.report(READY)
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("no spaces")}}})
    assert not fake_cluster.stopping()
    fake_cluster.patch(x, {"spec": {"leaderWorkerTemplate": {"workerTemplate": template("2")}}})
    assert fake_cluster.stopping() == ["x-1"]
    assert not has_condition(fake_cluster.all("LeaderWorkerSet")[0], "InvalidSpec")
