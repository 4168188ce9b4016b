"""Pods that report where their connections land."""

import json
import socket
from collections import Counter
from pathlib import Path

from covey.api.pods import is_ready
from tests.support.command import covey
from tests.support.waiting import until

PEER = (Path(__file__).parent / "peer.py").read_text()


class PeerPods:
    """A namespace of pods that run peer.py."""

    def __init__(self, cluster, namespace):
        self.cluster = cluster
        self.namespace = namespace

    def apply(self, *objects):
        self.cluster.apply(*objects, namespace=self.namespace)

    def get(self, name):
        return self.cluster.get(name, namespace=self.namespace)

    def delete(self, name, **options):
        self.cluster.delete(name, namespace=self.namespace, **options)

    def ip(self, pod):
        return self.get(pod)["status"]["podIP"]

    def start(self, *pods):
        self.apply(*pods)
        for pod in pods:
            self.wait_until_ready(pod["metadata"]["name"])

    def wait_until_ready(self, name, ready=True):
        until(lambda: is_ready(self.get(name)) == ready)
        self.apply(manifest("Namespace", self.namespace))  # returns once the network has caught up

    def set_ready(self, name, ready):
        self.inside(name, f"set_ready({ready})")
        self.wait_until_ready(name, ready)

    def inside(self, pod, expression):
        with self.cluster.forward(pod, 8002, namespace=self.namespace) as address:
            result = json.loads(talk(address, f"{expression}\n"))
        assert "error" not in result, result
        return result["value"]

    def count_backends(self, pod, service, times=6):
        return Counter(self.inside(pod, f"[ask({service!r}).split()[0] for _ in range({times})]"))

    def covey(self, *args):
        return covey(*args, "--dir", self.cluster.dir, "-n", self.namespace, code=None)


def talk(address, text="\n"):
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), timeout=20) as connection:
        connection.sendall(text.encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read()


def manifest(kind, name, labels=None, annotations=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def peer_spec(env=None, **spec):
    container = {
        "name": "peer",
        "image": "host",
        "command": ["python3", "-S", "-c", PEER],
        "env": [{"name": name, "value": value} for name, value in (env or {}).items()],
        "ports": [
            {"name": "peer", "containerPort": 8000},
            {"name": "peer-udp", "containerPort": 8000, "protocol": "UDP"},
        ],
        "readinessProbe": {"tcpSocket": {"port": 8001}, "periodSeconds": 1, "failureThreshold": 1},
    }
    return {"containers": [container], **spec}


def peer(name, node=0, env=None, **labels):
    return manifest("Pod", name, labels, spec=peer_spec(env, nodeName=f"node-{node}"))


def service(name, annotations=None, **spec):
    ports = [
        {"name": "tcp", "port": 80, "targetPort": "peer"},
        {"name": "udp", "port": 80, "targetPort": "peer-udp", "protocol": "UDP"},
    ]
    return manifest(
        "Service", name, None, annotations, spec={"selector": {"app": "web"}, "ports": ports, **spec}
    )
