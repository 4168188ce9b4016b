"""Small sets to test with. A pod's `version` label tells which template it was built from."""

from covey.api.well_known import BURST

CLAIM = {
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}},
}


def template(version="1", app="web", **spec):
    container = {"name": "main", "image": "host", "command": ["sleep", "infinity"]}
    return {
        "metadata": {"labels": {"app": app, "version": version}},
        "spec": {"containers": [container], **spec},
    }


def statefulset(name="web", replicas=3, burst=None, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": _metadata(name, burst, {}),
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "web"}},
            "template": template(),
            **spec,
        },
    }


def lws(
    name="x", replicas=2, size=3, burst=None, policy=None, rollout=None, annotations=(), spec=(), **group
):
    spec = {
        "replicas": replicas,
        "leaderWorkerTemplate": {"size": size, "workerTemplate": template(), **group},
        **dict(spec),
    }
    if policy:
        spec["networkConfig"] = {"subdomainPolicy": policy}
    if rollout:
        spec["rolloutStrategy"] = {"type": "RollingUpdate", "rollingUpdateConfiguration": rollout}
    return {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": _metadata(name, burst, dict(annotations)),
        "spec": spec,
    }


def _metadata(name, burst, annotations):
    return {
        "name": name,
        "namespace": "default",
        "annotations": annotations | ({BURST: burst} if burst else {}),
    }


def role(name, replicas=2, version="1", size=1, external=False, metadata=None, **options):
    """Takes the options of `lws`."""
    made = lws(replicas=replicas, size=size, workerTemplate=template(version), **options)
    given = metadata or {"annotations": made["metadata"]["annotations"]}
    scaling = {"scaling": {"mode": "External"}} if external else {}
    return {"name": name, "metadata": given, "spec": made["spec"], **scaling}


def disaggregated_set(*roles, name="d", **spec):
    return {
        "apiVersion": "disaggregatedset.x-k8s.io/v1",
        "kind": "DisaggregatedSet",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"roles": list(roles or (role("prefill"), role("decode"))), **spec},
    }
