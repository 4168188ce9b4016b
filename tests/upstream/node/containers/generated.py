"""Pods drawn at random, each of which runs observe.sh once."""

from random import Random

from tests.upstream.node.containers.image import image_name

#: Stands for a directory of the pod's own, on the node.
HOST = "/HOST"
_CAPABILITIES = ("NET_ADMIN", "SYS_ADMIN", "SYS_NICE", "IPC_LOCK", "NET_BIND_SERVICE", "CHOWN", "NET_RAW")
_SYSCTLS = {
    "kernel.shm_rmid_forced": "1",
    "net.ipv4.ip_local_port_range": "20000 30000",
    "net.ipv4.ip_unprivileged_port_start": "500",
    "net.ipv4.ping_group_range": "0 2000",
    "net/ipv4/tcp_keepalive_time": "77",
    "net.ipv4.tcp_syncookies": "0",
    "net.ipv4.tcp_rmem": "4096 65536 1048576",
}
_RESOURCES = (
    {"requests": {"cpu": "20m", "memory": "32Mi"}},
    {"limits": {"memory": "96Mi"}},
    {"limits": {"cpu": "400m", "memory": "128Mi"}},
    {"limits": {"cpu": "1500m"}, "requests": {"cpu": "30m"}},
    {"limits": {"memory": "100M", "ephemeral-storage": "1Gi"}, "requests": {"memory": "20M"}},
)
_ENV = (
    {"name": "PLAIN", "value": "a b $(FROM_IMAGE) $(HOSTNAME) $$(PLAIN)"},
    {"name": "HOME", "value": "/elsewhere"},
    {"name": "FROM_IMAGE", "value": ""},
    {"name": "odd.name-1", "value": "$(KUBERNETES_SERVICE_PORT)"},
    {"name": "KEY", "valueFrom": {"configMapKeyRef": {"name": "data", "key": "a"}}},
    {"name": "ABSENT", "valueFrom": {"secretKeyRef": {"name": "data", "key": "z", "optional": True}}},
    {"name": "ACCOUNT", "valueFrom": {"fieldRef": {"fieldPath": "spec.serviceAccountName"}}},
    {"name": "LABEL", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
    {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    {"name": "MEMORY", "valueFrom": {"resourceFieldRef": {"resource": "requests.memory", "divisor": "1Mi"}}},
)
_PROJECTED = ("configMap", "secret", "downwardAPI", "projected")
_VOLUME_KINDS = (*_PROJECTED, "disk", "memory", "hostPath", "hostFile", "claim", "ephemeral")
CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def pod(name, *containers, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": "observer", "tier": "a-b"}},
        "spec": {"restartPolicy": "Never", "containers": list(containers), **spec},
    }


def container(name="main", user="root", **fields):
    return {"name": name, "image": image_name(user), "imagePullPolicy": "Never", **fields}


def generate(seed, count):
    return [_Draw(f"{seed}-{number}").pod(f"drawn-{number}") for number in range(count)]


class _Draw(Random):
    def some(self, chance, **choices):
        """Each field with this chance, set to one of its choices."""
        return {field: self.choice(values) for field, values in choices.items() if self.random() < chance}

    def few(self, values, most):
        return self.sample(list(values), self.randint(0, most))

    def pod(self, name):
        kinds = self.few(_VOLUME_KINDS, 5)
        main = container(
            user=self.choice(["root", "root", "named", "numeric", "unknown"]),
            securityContext=self.container_security(),
            volumeMounts=self.mounts(kinds),
            env=[{"name": "PART", "value": "part"}, *self.few(_ENV, 4)],
            **self.some(0.5, resources=_RESOURCES),
            **self.some(
                0.2,
                workingDir=["/tmp", "/image/made/here", "/image/link"],
                envFrom=[
                    [{"configMapRef": {"name": "data"}, "prefix": "C_"}, {"secretRef": {"name": "data"}}]
                ],
                stdin=[True],
                terminationMessagePath=["/tmp/message"],
            ),
        )
        spec = self.some(
            0.2,
            shareProcessNamespace=[True],
            initContainers=[[self.sidecar()]],
            hostname=["other"],
            subdomain=["group"],
            hostAliases=[[{"ip": "10.1.2.3", "hostnames": ["one", "two"]}]],
            dnsConfig=[{"searches": ["example.test"], "options": [{"name": "ndots", "value": "2"}]}],
            automountServiceAccountToken=[False],
        )
        volumes = [{"name": kind.lower(), **self.volume(kind, name)} for kind in kinds]
        return pod(name, main, volumes=volumes, securityContext=self.pod_security(), **spec)

    def sidecar(self):
        started = {"exec": {"command": ["test", "-e", "/dev/shm/started"]}, "periodSeconds": 1}
        probe = {**started, "timeoutSeconds": 60, "failureThreshold": 100}
        return container("sidecar", command=["sidecar"], restartPolicy="Always", startupProbe=probe)

    def pod_security(self):
        sysctls = [{"name": name, "value": _SYSCTLS[name]} for name in self.few(_SYSCTLS, 3)]
        return self.some(0.45, fsGroup=[2000, 2000, 1001, 0], sysctls=[sysctls]) | self.some(
            0.25,
            runAsUser=[0, 1000, 1234, 65534],
            supplementalGroups=[[3000], [1500, 3000, 5]],
            fsGroupChangePolicy=["OnRootMismatch"],
            seccompProfile=[{"type": "RuntimeDefault"}],
        )

    def container_security(self):
        if self.random() < 0.06:
            return {"privileged": True}
        changes = {
            "add": self.few(_CAPABILITIES, 3),
            "drop": self.choice([[], ["ALL"], ["NET_RAW", "MKNOD"]]),
        }
        user = self.some(0.3, runAsUser=[0, 999, 1000])
        return (
            user
            | (self.some(0.6, runAsGroup=[0, 3000]) if user else {})
            | self.some(0.5, capabilities=[changes])
            | self.some(
                0.25,
                readOnlyRootFilesystem=[True],
                allowPrivilegeEscalation=[True] if "SYS_ADMIN" in changes["add"] else [False],
                seccompProfile=[{"type": "RuntimeDefault"}, {"type": "Unconfined"}],
            )
        )

    def items(self):
        paths = {"a": "a", "b": "deep/er/b"}
        return [
            {"key": key, "path": path, **self.some(0.4, mode=[0o400, 0o755])} for key, path in paths.items()
        ]

    def volume(self, kind, pod_name):
        mode = self.some(0.6, defaultMode=[0o400, 0o440, 0o600, 0o640, 0o755, 0o777])
        items = self.some(0.5, items=[self.items()])
        fields = [
            {"path": "a", "fieldRef": {"fieldPath": "metadata.labels"}},
            {"path": "cpu", "resourceFieldRef": {"containerName": "main", "resource": "requests.cpu"}},
        ]
        sources = [{"secret": {"name": "data", **items}}, {"serviceAccountToken": {"path": "token"}}]
        size = self.some(0.5, sizeLimit=["8Mi", "1Gi"])
        return {
            "configMap": {"configMap": {"name": "data", **items, **mode}},
            "secret": {"secret": {"secretName": "data", **items, **mode}},
            "downwardAPI": {"downwardAPI": {"items": fields, **mode}},
            "projected": {"projected": {"sources": sources, **mode}},
            "disk": {"emptyDir": size},
            "memory": {"emptyDir": {"medium": "Memory", **size}},
            "hostPath": {"hostPath": {"path": f"{HOST}/made", **self.some(0.7, type=["DirectoryOrCreate"])}},
            "hostFile": {"hostPath": {"path": f"{HOST}/file", "type": "FileOrCreate"}},
            "claim": {"persistentVolumeClaim": {"claimName": pod_name, **self.some(0.2, readOnly=[True])}},
            "ephemeral": {"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM_SPEC}}},
        }[kind]

    def mounts(self, kinds):
        mounts, directories = [], []
        for kind in kinds:
            name = kind.lower()
            parent = self.choice(directories) if directories and self.random() < 0.3 else "/mnt"
            mount = {"name": name, "mountPath": f"{parent}/{name}", **self.some(0.2, readOnly=[True])}
            if kind in _PROJECTED:
                mount |= self.some(0.25, subPath=["a"])
            elif kind != "hostFile":
                mount |= self.some(0.2, subPath=["sub", "sub/path"]) or self.some(
                    0.1, subPathExpr=["$(PART)"]
                )
            if kind != "hostFile" and mount.get("subPath") != "a":
                mount |= self.some(0.1, mountPath=[f"/image/link/{name}"])
                directories.append(mount["mountPath"])
            mounts.append(mount)
        self.shuffle(mounts)
        return mounts
