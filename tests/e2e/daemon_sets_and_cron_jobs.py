"""kubectl's view of a DaemonSet and a CronJob, on any cluster. tests/upstream plays these on Kubernetes."""

import json
import subprocess

from tests.support.programs import program
from tests.support.waiting import until


def kubectl_for(kubeconfig, cache, namespace="default"):
    """Returns a function that runs kubectl, which must succeed, and returns what it printed."""

    def kubectl(*words, input=None):
        command = [program("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}", "-n", namespace]
        done = subprocess.run([*command, *words], input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return kubectl


def _template(image, command, **spec):
    container = {"name": "app", "image": image, "imagePullPolicy": "Never", "command": command}
    return {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [container], **spec}}


def daemon_set(image, **pod_spec):
    template = _template(image, ["sleep", "600"], terminationGracePeriodSeconds=1, **pod_spec)
    spec = {"selector": {"matchLabels": {"app": "x"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}


def cron_job(image, schedule):
    job = {"spec": {"template": _template(image, ["echo", "saved"], restartPolicy="Never")}}
    spec = {"schedule": schedule, "timeZone": "Europe/Paris", "jobTemplate": job}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec}


def roll_a_daemon_set_and_back(kubectl, image):
    def rolled_out():
        kubectl("rollout", "status", "daemonset/agent", "--timeout=60s")
        pods = json.loads(kubectl("get", "pods", "-o", "json"))["items"]
        live = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        nodes = kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}").split()
        assert sorted(pod["spec"]["nodeName"] for pod in live) == nodes
        return {variable["value"] for pod in live for variable in pod["spec"]["containers"][0].get("env", ())}

    kubectl("apply", "-f", "-", input=json.dumps(daemon_set(image)))
    assert rolled_out() == set()
    kubectl("set", "env", "daemonset/agent", "VERSION=2")
    assert rolled_out() == {"2"}
    kubectl("rollout", "undo", "daemonset/agent")
    assert rolled_out() == set()
    history = kubectl("rollout", "history", "daemonset/agent").splitlines()
    assert [line.split()[0] for line in history[2:] if line] == ["2", "3"]


def run_a_cron_job_on_time_and_by_hand(kubectl, image):
    kubectl("apply", "-f", "-", input=json.dumps(cron_job(image, "@every 1s")))
    until(lambda: kubectl("get", "cronjob/backup", "-o", "jsonpath={.status.lastSuccessfulTime}"), timeout=60)
    kubectl("patch", "cronjob/backup", "-p", '{"spec": {"suspend": true}}')
    kubectl("create", "job", "now", "--from=cronjob/backup")
    kubectl("wait", "job/now", "--for=condition=Complete", "--timeout=60s")
    assert kubectl("logs", "job/now") == "saved\n"
    kubectl("delete", "cronjob/backup")
    until(lambda: not kubectl("get", "jobs", "-o", "name"), timeout=60)
