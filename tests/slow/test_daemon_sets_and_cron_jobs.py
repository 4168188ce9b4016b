import pytest

from covey import Cluster
from tests.e2e import daemon_sets_and_cron_jobs as scenarios


@pytest.mark.covey(offline=True, nodes=2)
def test_kubectl_drives_both(covey_cluster, tmp_path):
    kubectl = scenarios.kubectl_for(covey_cluster.kubeconfig, tmp_path)
    scenarios.run_a_cron_job_on_time_and_by_hand(kubectl, "host")
    scenarios.roll_a_daemon_set_and_back(kubectl, "host")


def test_wait_and_why_know_both_and_simulated_jobs_succeed():
    with Cluster(offline=True, simulate=True) as cluster:
        cluster.apply(scenarios.daemon_set("agent", schedulingGates=[{"name": "held"}]))
        with pytest.raises(TimeoutError, match=r"daemonset/agent is not ready: 0/\d pods ready"):
            cluster.wait(timeout=0.2)
        cluster.apply(scenarios.daemon_set("agent"), scenarios.cron_job("backup", "0 0 29 2 *"))
        cluster.wait()
        assert cluster.why("daemonset/agent") == "daemonset/agent is ready: 3/3 pods ready"
        assert "-02-28T23:00:00Z" in cluster.why("cronjob/backup")
        cluster.apply(scenarios.daemon_set("agent", nodeSelector={"disk": "ssd"}))
        assert "leaves out node-0, node-1, node-2" in cluster.why("daemonset/agent")
        job = scenarios.cron_job("hook", "")["spec"]["jobTemplate"]["spec"] | {"completions": 3}
        cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "hook"}, "spec": job})
        cluster.wait("job/hook")
        assert cluster.get("job/hook")["status"]["succeeded"] == 3
