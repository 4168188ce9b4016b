"""Builders for pod manifests, and a helper that acts on the pods in one namespace of a running cluster."""

import subprocess
import warnings

from covey.api.objects import dig, has_condition
from tests.support.programs import program
from tests.support.waiting import until

IDLE = "exec sleep 600"


def sh(script=IDLE, name="main", **fields):
    return {"name": name, "image": "host", "command": ["sh", "-c", script], **fields}


def pod(*containers, name="p", labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": containers, **spec},
    }


def core_object(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return core_object("PersistentVolumeClaim", name, spec=spec)


def exec_action(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def mounts(**paths):
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


class PodNamespace:
    def __init__(self, cluster, namespace="default"):
        self.cluster, self.namespace = cluster, namespace

    def apply(self, *objects):
        with warnings.catch_warnings(action="ignore"):
            self.cluster.apply(*objects, namespace=self.namespace)

    def start(self, *objects):
        """Apply, and wait until the last, a pod, is ready."""
        self.apply(*objects)
        return self.ready(objects[-1]["metadata"]["name"])

    def ready(self, name="p"):
        def check():
            found = self.get(name)
            assert has_condition(found, "Ready"), found["status"]
            return found

        return until(check)

    def finished(self, name="p"):
        until(lambda: self.get(name)["status"]["phase"] in ("Succeeded", "Failed"))
        return self.get(name)["status"]

    def get(self, name="p"):
        return self.cluster.get(name, namespace=self.namespace)

    def names(self):
        return [found["metadata"]["name"] for found in self.cluster.list("pods", namespace=self.namespace)]

    def status(self, *path, name="p"):
        """A field of the first container's status."""
        return dig(self.get(name)["status"].get("containerStatuses", [{}])[0], *path)

    def waiting_reason(self, text, name="p"):
        def check():
            waiting = self.status("state", "waiting", name=name) or {}
            assert text in waiting.get("message", "")
            return waiting["reason"]

        return until(check)

    def delete(self, name="p", **options):
        self.cluster.delete(name, namespace=self.namespace, **options)

    def logs(self, name="p", **options):
        return self.cluster.logs(name, namespace=self.namespace, **options)

    def exec(self, *command, name="p", **options):
        return self.cluster.exec(name, *command, namespace=self.namespace, **options)

    def sh(self, script, **options):
        return self.exec("sh", "-c", script, **options).stdout.strip()

    def events(self, reason):
        events = self.cluster.list("events", namespace=self.namespace)
        return [event["message"] for event in events if event["reason"] == reason]

    def kubectl(self, *args):
        command = [program("kubectl"), f"--kubeconfig={self.cluster.kubeconfig}", "-n", self.namespace, *args]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout
