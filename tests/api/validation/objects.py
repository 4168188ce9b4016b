"""A minimal valid object of each kind, and a short way to vary it."""

import copy
import re

import yaml

from covey.api.resources import BUILT_IN, LEADER_WORKER_SETS

RESOURCES = {resource.kind: resource for resource in (*BUILT_IN, LEADER_WORKER_SETS)}

_POD = "{containers: [{name: c, image: 'app:1'}]}"
_TEMPLATE = f"template: {{metadata: {{labels: {{app: a}}}}, spec: {_POD}}}"
_REPLICATED = f"spec: {{selector: {{matchLabels: {{app: a}}}}, {_TEMPLATE}}}"
CLAIM_SPEC = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
_BODIES = {
    "Pod": f"spec: {_POD}",
    "StatefulSet": _REPLICATED,
    "Deployment": _REPLICATED,
    "ReplicaSet": _REPLICATED,
    "DaemonSet": _REPLICATED,
    "Job": "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: 'app:1'}]}}}",
    "CronJob": "spec: {schedule: '@daily', jobTemplate: {spec: {template: {spec: "
    "{restartPolicy: Never, containers: [{name: c, image: 'app:1'}]}}}}}",
    "LeaderWorkerSet": f"spec: {{leaderWorkerTemplate: {{workerTemplate: {{spec: {_POD}}}}}}}",
    "Service": "spec: {selector: {app: a}, ports: [{port: 80}]}",
    "Endpoints": "subsets: [{addresses: [{ip: 10.1.2.3}], ports: [{port: 80}]}]",
    "EndpointSlice": "{addressType: IPv4, endpoints: [{addresses: [10.1.2.3]}], ports: [{port: 80}]}",
    "PersistentVolumeClaim": f"spec: {CLAIM_SPEC}",
    "Role": "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]",
    "RoleBinding": "{roleRef: {kind: Role, name: r}, subjects: [{kind: User, name: u}]}",
    "CustomResourceDefinition": """
      metadata: {name: things.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {plural: things, kind: Thing}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
    """,
}
_SHORT = {  # first steps of a path that stand for several
    "container": "spec.containers.0",
    "group": "spec.leaderWorkerTemplate",
    "worker": "spec.leaderWorkerTemplate.workerTemplate.spec",
    "rolling": "spec.rolloutStrategy.rollingUpdateConfiguration",
    "annotations": "metadata.annotations",
    "name": "metadata.name",
    "schema": "spec.versions.0.schema.openAPIV3Schema",
}


def load(text):
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def changed(obj, changes):
    """`changes` is YAML flow text such as `spec.replicas: 2, container.image: x`. A null removes."""
    obj = copy.deepcopy(obj)
    for path, value in load(f"{{{changes}}}").items():
        *steps, last = re.sub(r"^\w+", lambda first: _SHORT.get(first[0], first[0]), path).split(".")
        parent = obj
        for step in steps:
            parent = parent[int(step)] if isinstance(parent, list) else parent.setdefault(step, {})
        if value is None:
            parent.pop(last, None)
        else:
            parent[last] = value
    return obj


def make(kind, changes=""):
    resource = RESOURCES[kind]
    meta = {"name": "a", "namespace": "default"} if resource.namespaced else {"name": "a"}
    least = {"apiVersion": resource.api_version, "kind": kind, "metadata": meta}
    return changed(least | load(_BODIES.get(kind, "{}")), changes)
