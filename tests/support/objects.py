"""Small objects for the tests of scheduling and of the general workloads."""

from covey.api.well_known import HOSTNAME, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
GPU = "example.com/gpu"


def new_object(resource, name, namespace="default", metadata=None, **fields):
    place = {"namespace": namespace} if resource.namespaced else {}
    metadata = {"name": name, **place, **(metadata or {})}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}


def node(name, zone=None, labels=None, capacity=None, ready="True", **spec):
    labels = {HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    status = {"conditions": [{"type": "Ready", "status": ready}], "capacity": capacity or {}}
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def pod_spec(wants=None, ports=None, **spec):
    container = {"name": "main", "image": "host", "command": ["true"]}
    if wants:
        container["resources"] = {"limits": wants}
    if ports:
        container["ports"] = ports
    return {"containers": [container], **spec}


def pod(name, labels=None, namespace="default", metadata=None, **spec):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}, **(metadata or {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def template(app, **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": pod_spec(**spec)}


def term(labels, key=HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def far(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(labels, key=ZONE, **fields):
    return [{**term(labels, key), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields}]


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def exclusive(group, key):
    """The affinity that keeps a LeaderWorkerSet's group together, and alone."""
    ours = [expression("group", "In", group)]
    theirs = [expression("group", "Exists"), expression("group", "NotIn", group)]
    together, apart = ({"labelSelector": {"matchExpressions": e}, "topologyKey": key} for e in (ours, theirs))
    return near(together) | far(apart)


def mounts(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def claim_spec(mode="ReadWriteOnce"):
    return {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}


def replicated(replicas=3, **fields):
    return {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "web"}},
        "template": template("web"),
        **fields,
    }
