"""The objects of a large cluster, with the bulk that Kubernetes and a cloud provider give them."""

import uuid
from collections.abc import Iterator
from hashlib import sha256
from ipaddress import IPv4Address
from itertools import count
from typing import Any

from bench.objects import make
from covey.api import lws_labels
from covey.api import resources as r
from covey.api.objects import Obj, labels_of, name_of, namespace_of, owner_reference, uid_of, with_metadata
from covey.api.well_known import AFFINITY, HEADLESS, PROXY_NAME, SERVICE_NAME, ZONE
from covey.controllers.leaderworkerset.group_identity import GroupIdentity
from covey.controllers.leaderworkerset.pods import build_pod
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet

#: Each application is one workload with this many pods. A LeaderWorkerSet's are in groups.
APPLICATION_SIZE, GROUP_SIZE = 30, 6
NAMESPACES = 50
_TIME = "2026-01-01T00:00:00Z"
_VERSION = "app.kubernetes.io/version"

Stored = tuple[r.Resource, Obj]


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def _field_set(value: Any) -> Obj:
    if isinstance(value, dict):
        return {f"f:{name}": _field_set(each) for name, each in value.items()}
    named = (each for each in value if isinstance(each, dict)) if isinstance(value, list) else ()
    return {f'k:{{"name":"{key}"}}': _field_set(e) for e in named if (key := e.get("name") or e.get("type"))}


def _as_stored(obj: Obj, **metadata: Any) -> Obj:
    """Adds what the server would, with one entry of managedFields for the status and one for the rest."""
    obj = with_metadata(obj, **metadata)
    entry = {"operation": "Update", "apiVersion": obj["apiVersion"], "time": _TIME, "fieldsType": "FieldsV1"}
    rest = {field: value for field, value in obj.items() if field not in ("apiVersion", "kind", "status")}
    parts = {"kube-controller-manager": rest, "kubelet": {"status": obj.get("status")}}
    managed = [{**entry, "manager": name, "fieldsV1": _field_set(part)} for name, part in parts.items()]
    return with_metadata(obj, uid=str(uuid.uuid4()), creationTimestamp=_TIME, managedFields=managed)


def node_name(number: int) -> str:
    return f"ip-10-0-{number // 256}-{number % 256}.region-1.compute.internal"


_IMAGES = [
    {"names": [f"registry.example/team/image-{n}{tag}" for tag in (f"@sha256:{_digest(str(n))}", ":v1.2.3")]}
    | {"sizeBytes": 10**8 + n}
    for n in range(50)  # as many as a kubelet reports
]


def node(number: int) -> Obj:
    name = node_name(number)
    size = {"cpu": "64", "memory": "256Gi", "pods": "110", "ephemeral-storage": "1Ti"}
    labels = {
        "kubernetes.io/hostname": name,
        "cloud.example/instance-id": _digest(name)[:19],
        ZONE: f"region-1{'abc'[number % 3]}",
        "cloud.example/rack": f"rack-{number // 40}",
        **{f"cloud.example/property-{n}": f"value-{number % (n + 1)}" for n in range(12)},
    }
    times = {"lastHeartbeatTime": _TIME, "lastTransitionTime": _TIME}
    status = {
        "capacity": size,
        "allocatable": size,
        "addresses": [{"type": kind, "address": name} for kind in ("InternalDNS", "Hostname")],
        "conditions": [
            {
                "type": kind,
                "status": str(kind == "Ready"),
                "reason": f"Kubelet{kind}",
                "message": kind,
                **times,
            }
            for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
        ],
        "nodeInfo": {field: _digest(name + field)[:32] for field in ("machineID", "systemUUID", "bootID")},
        "images": _IMAGES,
    }
    made = make(r.NODES, name, spec={"providerID": f"cloud:///{name}"}, status=status)
    return _as_stored(made, labels=labels, annotations={"node.alpha.kubernetes.io/ttl": "300"})


def _template(app: str) -> Obj:
    volumes = [{"name": f"config-{n}", "configMap": {"name": f"{app}-{n}"}} for n in range(4)]
    containers = [
        {
            "name": name,
            "image": f"registry.example/team/{name}:v1.2.3",
            "env": [{"name": f"SETTING_{n}", "value": f"{app}-value-{n}"} for n in range(variables)],
            "resources": {kind: {"cpu": "1", "memory": "1Gi"} for kind in ("requests", "limits")},
            "volumeMounts": [{"name": each["name"], "mountPath": f"/etc/{each['name']}"} for each in volumes],
            "readinessProbe": {"httpGet": {"path": "/readyz", "port": 8080}, "periodSeconds": 10},
        }
        for name, variables in (("main", 20), ("sidecar", 5))
    ]
    labels = {
        "app": app,
        _VERSION: f"v{len(app) % 3}",
        "app.kubernetes.io/managed-by": "Helm",
        "team": app[-1],
    }
    metadata = {"labels": labels, "annotations": {"checksum/config": _digest(app)}}
    return {"metadata": metadata, "spec": {"containers": containers, "volumes": volumes}}


def leader_worker_set(number: int) -> Obj:
    spec = {
        "replicas": APPLICATION_SIZE // GROUP_SIZE,
        "networkConfig": {"subdomainPolicy": "UniquePerReplica"},
        "leaderWorkerTemplate": {"size": GROUP_SIZE, "workerTemplate": _template(f"app-{number}")},
    }
    return make(r.LEADER_WORKER_SETS, f"app-{number}", f"team-{number % NAMESPACES}", spec=spec)


class Applications:
    """Builds each application's objects, and spreads their pods over the nodes."""

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._pods = count()

    def of_leader_worker_set(self, number: int, lws: Obj) -> Iterator[Stored]:
        spec, pods = LeaderWorkerSet.read(lws), []
        for index in range(spec.replicas):
            group = GroupIdentity(
                namespace_of(lws), spec.name, index, spec.revision, spec.template, spec.storage
            )
            leader = build_pod(group, 0, lws, {})
            leader["metadata"]["annotations"][lws_labels.ASSEMBLED] = "true"
            pods.append(leader := self._running(leader))
            pods += [self._running(build_pod(group, n, leader, {})) for n in range(1, GROUP_SIZE)]
        return self._with_services(number, pods, headless=False)

    def of_stateful_set(self, number: int) -> Iterator[Stored]:
        app, namespace = f"app-{number}", f"team-{number % NAMESPACES}"
        template, pods = _template(app), []
        spec = {"replicas": APPLICATION_SIZE, "selector": {"matchLabels": {"app": app}}, "template": template}
        owner = _as_stored(make(r.STATEFUL_SETS, app, namespace, spec=spec))
        owned = {"ownerReferences": [owner_reference(owner)]}
        yield r.STATEFUL_SETS, owner
        for n in range(5):
            revision = make(r.CONTROLLER_REVISIONS, f"{app}-h{n}", namespace, revision=n, data={"spec": spec})
            yield r.CONTROLLER_REVISIONS, _as_stored(revision, **owned)
        for n in range(APPLICATION_SIZE):
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            yield r.PVCS, _as_stored(make(r.PVCS, f"data-{app}-{n}", namespace, spec=claim))
            labels = template["metadata"]["labels"] | {
                "statefulset.kubernetes.io/pod-name": f"{app}-{n}",
                "apps.kubernetes.io/pod-index": str(n),
                "controller-revision-hash": f"{app}-h4",
            }
            pod = make(r.PODS, f"{app}-{n}", namespace, spec=template["spec"])
            pods.append(
                self._running(with_metadata(pod, **template["metadata"] | {"labels": labels}, **owned))
            )
        yield from self._with_services(number, pods, headless=True)

    def _running(self, pod: Obj) -> Obj:
        number = next(self._pods)
        ip, started = str(IPv4Address("10.128.0.1") + number), {"running": {"startedAt": _TIME}}
        status = {
            "phase": "Running",
            "podIP": ip,
            "podIPs": [{"ip": ip}],
            "startTime": _TIME,
            "conditions": [
                {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": _TIME}
                for kind in (
                    "PodReadyToStartContainers",
                    "Initialized",
                    "Ready",
                    "ContainersReady",
                    "PodScheduled",
                )
            ],
            "containerStatuses": [
                {field: container[field] for field in ("name", "image", "resources", "volumeMounts")}
                | {"ready": True, "restartCount": 0, "state": started, "lastState": {}}
                | {field: _digest(ip + field) for field in ("containerID", "imageID")}
                for container in pod["spec"]["containers"]
            ],
        }
        spec = {**pod["spec"], "nodeName": node_name(number % self._nodes)}
        return _as_stored({**pod, "spec": spec, "status": status})

    def _with_services(self, number: int, pods: list[Obj], *, headless: bool) -> Iterator[Stored]:
        """Every application has a Service with a cluster IP, and one in nine of those has affinity."""
        yield from ((r.PODS, pod) for pod in pods)
        app, namespace = labels_of(pods[0])["app"], namespace_of(pods[0])
        endpoints = [
            {
                "addresses": [pod["status"]["podIP"]],
                "conditions": {"ready": True, "serving": True, "terminating": False},
                "nodeName": pod["spec"]["nodeName"],
                "targetRef": {
                    "kind": "Pod",
                    "namespace": namespace,
                    "name": name_of(pod),
                    "uid": uid_of(pod),
                },
            }
            for pod in pods
        ]
        addresses = {f"{app}-api": str(IPv4Address("10.96.16.0") + number)} | (
            {app: "None"} if headless else {}
        )
        for name, ip in addresses.items():
            ours = ip != "None" and number % 9 == 0
            labels = {PROXY_NAME: "covey"} if ours else {}
            ports = [{"name": "http", "port": 8080, "protocol": "TCP"}]
            spec = {"type": "ClusterIP", "clusterIP": ip, "selector": {"app": app}, "ports": ports}
            annotations = {AFFINITY: f"{ZONE},{_VERSION}"} if ours else {}
            service = make(r.SERVICES, name, namespace, spec=spec)
            yield r.SERVICES, _as_stored(service, labels=labels, annotations=annotations)
            copied = {**labels, SERVICE_NAME: name, **({HEADLESS: ""} if ip == "None" else {})}
            copied["endpointslice.kubernetes.io/managed-by"] = "endpointslice-controller.k8s.io"
            slice_ = make(
                r.ENDPOINT_SLICES, name, namespace, addressType="IPv4", ports=ports, endpoints=endpoints
            )
            yield r.ENDPOINT_SLICES, _as_stored(slice_, labels=copied)
