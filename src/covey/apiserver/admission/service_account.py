"""What Kubernetes' admission plugins add to a new pod. Works in place, on a freshly decoded one."""

from collections.abc import Iterator
from zlib import crc32

from covey.api.objects import Obj, dig

TOKEN_VOLUME_PREFIX = "kube-api-access-"
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def complete_pod(pod: Obj, account: Obj | None) -> None:
    spec, account = pod["spec"], account or {}
    spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
    spec.setdefault("priority", 0)
    spec.setdefault("preemptionPolicy", "PreemptLowerPriority")
    if "imagePullSecrets" in account:
        spec.setdefault("imagePullSecrets", account["imagePullSecrets"])
    if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
        _mount_token(spec, pod["metadata"].get("name", ""))
    for term in _pod_terms(spec):
        _merge_label_keys(term, pod["metadata"].get("labels", {}))


def tolerate_node_trouble(pod: Obj) -> None:
    """Unlike the rest, this also applies to updates, so a manifest's own list can be applied again."""
    tolerations = pod["spec"].setdefault("tolerations", [])
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if not any(t.get("key", key) == key and t.get("effect") in (None, "NoExecute") for t in tolerations):
            tolerations.append(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            )


def _pod_terms(spec: Obj) -> Iterator[Obj]:
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = dig(spec, "affinity", kind, default={})
        yield from affinity.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for preference in affinity.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield preference["podAffinityTerm"]


def _merge_label_keys(term: Obj, labels: Obj) -> None:
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in term.get(field, ()):
            if key in labels and "labelSelector" in term:
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(requirement)


def _mount_token(spec: Obj, pod_name: str) -> None:
    lacking = [
        container
        for container in (*spec.get("initContainers", ()), *spec["containers"])
        if all(mount["mountPath"] != TOKEN_PATH for mount in container.get("volumeMounts", ()))
    ]
    if not lacking:
        return
    volumes = spec.setdefault("volumes", [])
    name = next((v["name"] for v in volumes if v["name"].startswith(TOKEN_VOLUME_PREFIX)), None)
    if name is None:
        name = f"{TOKEN_VOLUME_PREFIX}{crc32(pod_name.encode()) % 16**5:05x}"
        volumes.append({"name": name, "projected": _TOKEN_PROJECTION})
    for container in lacking:
        mount = {"name": name, "readOnly": True, "mountPath": TOKEN_PATH}
        container.setdefault("volumeMounts", []).append(mount)


# Stored objects are never mutated, so all pods share this one.
_TOKEN_PROJECTION = {
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {
            "downwardAPI": {
                "items": [
                    {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}
                ]
            }
        },
    ],
    "defaultMode": 0o644,
}
