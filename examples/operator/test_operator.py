"""pytest examples/operator, with kopf and openssl on PATH."""

import base64
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HOST = "operator.default.svc"


def cache(**spec):
    return {"apiVersion": "example.com/v1", "kind": "Cache", "metadata": {"name": "cache"}, "spec": spec}


def install(cluster):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout /dev/stdout -subj /CN=ca -addext"
    pem = subprocess.run(
        [*request.split(), f"subjectAltName=DNS:{HOST}"], capture_output=True, check=True
    ).stdout
    files = {"pem": pem.decode(), "cache_operator.py": (HERE / "cache_operator.py").read_text()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "operator"}, "stringData": files}
    cluster.apply(secret, HERE / "operator.yaml")
    for kind, name, policy in (("Mutating", "default", "Ignore"), ("Validating", "odd", "Fail")):
        service = {"namespace": "default", "name": "operator", "path": f"/{name}"}
        ca_bundle = base64.b64encode(pem[pem.index(b"-----BEGIN CERT") :]).decode()
        rule = {"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["caches"]}
        webhook = {
            "name": f"{name}.example.com",
            "clientConfig": {"service": service, "caBundle": ca_bundle},
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "failurePolicy": policy,
            "timeoutSeconds": 2,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
        cluster.apply(named | {"kind": f"{kind}WebhookConfiguration", "webhooks": [webhook]})
    cluster.wait()


@pytest.mark.covey(offline=True, fast_probes=True)
def test_the_operator_outlasts_a_partition_from_the_api(covey_cluster):
    cluster = covey_cluster
    install(cluster)
    cluster.apply(cache())
    cluster.wait("cache-0", condition="Ready")
    with pytest.raises(cluster.Error, match="replicas must be odd"):
        cluster.apply(cache(replicas=2))

    with cluster.faults.partition("operator", "@api"):
        with pytest.raises(cluster.Error, match=r'failed calling webhook "odd\.example\.com".*deadline'):
            cluster.apply(cache(replicas=3))
        cluster.delete("statefulset/cache")

    cluster.apply(cache(replicas=3))
    cluster.wait("cache-2", condition="Ready")
    with pytest.raises(cluster.Error, match="a cache cannot shrink"):
        cluster.apply(cache(replicas=1))
