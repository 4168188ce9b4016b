"""The ServiceAccount admission plugin: gives a new pod its account, pull secrets and token volume."""

from zlib import crc32

from covey.api.objects import Obj

TOKEN_VOLUME_PREFIX = "kube-api-access-"
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def apply_service_account(pod: Obj, account: Obj | None) -> None:
    spec, account = pod["spec"], account or {}
    spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
    if "imagePullSecrets" in account:
        spec.setdefault("imagePullSecrets", account["imagePullSecrets"])
    if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
        _mount_token(spec, pod["metadata"].get("name", ""))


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
