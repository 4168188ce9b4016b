"""The manifests that the benchmarks create, which are the same for covey and Kubernetes."""

from bench.image import BUSYBOX
from covey.api.objects import Obj
from covey.api.resources import LEADER_WORKER_SETS, NODES, SERVICES, STATEFUL_SETS, Resource

SLEEP = ("sleep", "86400")


def make(resource: Resource, name: str, namespace: str = "default", **fields: object) -> Obj:
    metadata = {"name": name, "namespace": namespace} if resource.namespaced else {"name": name}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}


def service(name: str, namespace: str = "default", *, headless: bool) -> Obj:
    spec = {"selector": {"app": name}, "ports": [{"port": 8080}]}
    return make(SERVICES, name, namespace, spec=spec | {"clusterIP": "None"} if headless else spec)


def template(app: str, **container: object) -> Obj:
    main = {"name": "main", "image": BUSYBOX, "imagePullPolicy": "Never", "command": SLEEP, **container}
    # Nodes without a kubelet get tainted on Kubernetes.
    spec = {"containers": [main], "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 1}
    return {"metadata": {"labels": {"app": app}}, "spec": spec}


def stateful_set(name: str, replicas: int, namespace: str = "default", **container: object) -> Obj:
    spec = {
        "replicas": replicas,
        "serviceName": name,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, **container),
    }
    return make(STATEFUL_SETS, name, namespace, spec=spec)


def leader_worker_set(name: str, groups: int, size: int, namespace: str = "default") -> Obj:
    spec = {
        "replicas": groups,
        "networkConfig": {"subdomainPolicy": "UniquePerReplica"},
        "leaderWorkerTemplate": {"size": size, "workerTemplate": template(name)},
    }
    return make(LEADER_WORKER_SETS, name, namespace, spec=spec)


def node(name: str) -> Obj:
    size = {"cpu": "64", "memory": "256Gi", "pods": "110"}
    ready = {"type": "Ready", "status": "True"}
    made = make(NODES, name, status={"capacity": size, "allocatable": size, "conditions": [ready]})
    made["metadata"]["labels"] = {"kubernetes.io/hostname": name}
    return made
