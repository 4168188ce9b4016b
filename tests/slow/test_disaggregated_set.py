"""The example DisaggregatedSet, with real pods."""

import json
import re
from datetime import datetime

import pytest
import yaml

from covey import Cluster
from covey.api.kinds.disaggregatedset.roles import REVISION
from covey.api.objects import labels_of
from tests.e2e.workloads.examples import example
from tests.support.command import covey
from tests.support.waiting import until

SET = "disaggregatedset/llm"
POLICIES = ("Shared", "UniquePerReplica", "LeadersSharedWorkersDedicated")


@pytest.fixture
def cluster():
    with Cluster(offline=True, fast_probes=True) as running:
        yield running


def version(number, policy=None):
    service, llm = yaml.safe_load_all(example("disaggregated").replace("model-1", f"model-{number}"))
    for role in llm["spec"]["roles"] if policy else ():
        role["metadata"] = {"annotations": {"covey/burst": "1"}}
        role["spec"] |= {"replicas": 3, "networkConfig": {"subdomainPolicy": policy}}
    return service, llm


def test_no_request_crosses_revisions_while_both_have_ready_pods(cluster, tmp_path):
    models = {}
    for number, policy in enumerate((None, *POLICIES)):
        cluster.apply(*version(number, policy))
        cluster.wait(SET)
        (revision,) = {labels_of(pod)[REVISION] for pod in cluster.list("pods")}
        models[revision] = f"model-{number}"
    stopped = {  # by model, when its last decode pod was told to stop
        models[found[1]]: datetime.fromisoformat(entry["time"]).timestamp()
        for entry in cluster.timeline()
        if entry["type"] == "Terminating" and (found := re.fullmatch(r"llm-0-(\w+)-decode-\d", entry["name"]))
    }
    cluster.save_artifacts(tmp_path / "all")
    logs = list(tmp_path.glob("all/logs/default/*-prefill-*/*.log"))
    assert len(logs) == 2 + 3 * 3
    for log in logs:
        answers = re.findall(r"([\d.]+) (\S+) answered by (model-\d)", log.read_text())
        paired = [own == theirs for _, own, theirs in answers].index(True)  # only then was the pod ready
        crossed = [(float(time), own) for time, own, theirs in answers[paired:] if own != theirs]
        assert [time for time, own in crossed if time < stopped.get(own, float("inf")) - 0.001] == [], log


def test_wait_why_status_logs_and_the_timeline_know_it(cluster):
    cluster.apply(*version(1))
    cluster.wait()
    assert cluster.why(SET) == f"{SET} is ready: 4/4 pods ready"
    assert "model-1 answered by model-1" in covey("logs", SET, "--dir", cluster.dir).stdout
    (workload,) = json.loads(covey("status", "--dir", cluster.dir, "-o", "json").stdout)["workloads"]
    assert (workload["kind"], workload["ready"]) == ("DisaggregatedSet", True)
    assert [pod["name"] for pod in workload["pods"]] == [f"llm-{pod['group']}" for pod in workload["pods"]]
    assert len(workload["pods"]) == 4

    service, llm = version(2)
    template = llm["spec"]["roles"][1]["spec"]["leaderWorkerTemplate"]["workerTemplate"]
    template["spec"]["nodeSelector"] = {"gpu": "big"}
    cluster.apply(service, llm)
    with pytest.raises(TimeoutError, match=f"{SET} is not ready"):
        cluster.wait(timeout=0)
    expected = r"(?s)2/6 groups updated.*the rollout waits for the groups of llm-0-\w+-decode.*didn't match"
    until(lambda: re.search(expected, cluster.why(SET)))

    cluster.apply(*version(2))
    cluster.wait()
    assert len(cluster.list("lws")) == 2
    assert all("model-1" not in json.dumps(pod) for pod in cluster.list("pods"))
    told = [entry["type"] for entry in cluster.timeline() if entry["kind"] == "DisaggregatedSet"]
    assert told == ["Created", "RolloutStarted", "RolloutStarted", "RolloutFinished"]
