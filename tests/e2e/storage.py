"""kubectl's view of static volumes, on any cluster. tests/upstream plays these on Kubernetes.

Each takes a directory on the node for its volumes. Volumes and classes are named after `prefix`.
"""

import json

import pytest

from tests.support.waiting import until


def volume(name, source, size="1Gi", labels=None, **spec):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], **source, **spec}
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


def host_path(path):
    return {"hostPath": {"path": str(path), "type": "DirectoryOrCreate"}}


def only_on(node):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    return {"required": {"nodeSelectorTerms": [term]}}


def storage_class(name, provisioner="kubernetes.io/no-provisioner", annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations or {}}
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata}
    return {**head, "provisioner": provisioner, **fields}


def claim(name, size="1Gi", **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def pod(name, image, source, **spec):
    """`source` is a claim's name, or a pod's volume."""
    source = {"persistentVolumeClaim": {"claimName": source}} if isinstance(source, str) else source
    container = {"name": "app", "image": image, "imagePullPolicy": "Never", "command": ["sleep", "600"]}
    container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    spec |= {"containers": [container], "volumes": [{"name": "data", **source}]}
    spec["terminationGracePeriodSeconds"] = 1
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def ephemeral(**spec):
    return {"ephemeral": {"volumeClaimTemplate": {"spec": claim("", **spec)["spec"]}}}


def _apply(kubectl, *objects):
    kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, objects)))


def _field(kubectl, name, path):
    return kubectl("get", name, "-o", f"jsonpath={{{path}}}")


def _reaches(kubectl, name, phase):
    kubectl("wait", name, f"--for=jsonpath={{.status.phase}}={phase}", "--timeout=90s")


def _run(kubectl, name, script):
    kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=90s")
    return kubectl("exec", name, "--", "sh", "-c", script)


def bind_retain_and_bind_again(kubectl, image, directory, prefix):
    """It starts as kubernetes/website#9523 does, with a class that has no StorageClass."""
    manual, fits = {"storageClassName": prefix}, f"{prefix}-fits"
    others = {
        "small": {"size": "1Gi"},
        "large": {"size": "9Gi"},
        "read-only": {"accessModes": ["ReadOnlyMany"]},
        "other-class": {"storageClassName": "other"},
        "other-label": {"labels": {}},
    }
    for name, changes in {**others, "fits": {"size": "4Gi"}}.items():
        fields = {"size": "3Gi", "labels": {"for": "db"}, **manual, **changes}
        _apply(kubectl, volume(f"{prefix}-{name}", host_path(f"{directory}/{name}"), **fields))
    for name in (*others, "fits"):
        _reaches(kubectl, f"pv/{prefix}-{name}", "Available")
    selector = {"matchLabels": {"for": "db"}}
    _apply(kubectl, claim("first", "2Gi", selector=selector, **manual), pod("writer", image, "first"))
    _run(kubectl, "writer", "echo kept > /data/file")
    assert _field(kubectl, "pvc/first", ".spec.volumeName") == fits
    assert _field(kubectl, "pvc/first", ".status.capacity.storage") == "4Gi"
    with pytest.raises(AssertionError, match="only dynamically provisioned pvc can be resized"):
        _apply(kubectl, claim("first", "3Gi", selector=selector, **manual))

    kubectl("delete", "pod/writer", "pvc/first")
    _reaches(kubectl, f"pv/{fits}", "Released")
    kubectl("patch", f"pv/{fits}", "-p", '{"spec": {"claimRef": null}}')
    _reaches(kubectl, f"pv/{fits}", "Available")
    _apply(kubectl, claim("second", volumeName=fits, **manual), pod("reader", image, "second"))
    assert _run(kubectl, "reader", "cat /data/file") == "kept\n"

    kubectl("delete", f"pv/{fits}", "--wait=false")
    assert _field(kubectl, f"pv/{fits}", ".status.phase") == "Bound"
    kubectl("delete", "pod/reader", "pvc/second")
    until(lambda: fits not in kubectl("get", "pv"), timeout=90)
    kubectl("delete", "pv", *(f"{prefix}-{name}" for name in others))


def wait_for_a_consumer_that_is_ephemeral(kubectl, image, directory, prefix):
    node = kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}").split()[-1]
    delayed = {"storageClassName": prefix}
    _apply(
        kubectl,
        storage_class(prefix, volumeBindingMode="WaitForFirstConsumer"),
        volume(f"{prefix}-far", host_path(f"{directory}/far"), nodeAffinity=only_on("absent"), **delayed),
        volume(
            f"{prefix}-near", host_path(f"{directory}/near"), "2Gi", nodeAffinity=only_on(node), **delayed
        ),
        claim("idle", **delayed),
    )
    until(lambda: "waiting for first consumer" in kubectl("describe", "pvc/idle"), timeout=90)
    _apply(kubectl, pod("scratch", image, ephemeral(**delayed)))
    _run(kubectl, "scratch", "touch /data/file")
    assert _field(kubectl, "pod/scratch", ".spec.nodeName") == node
    assert _field(kubectl, "pvc/scratch-data", ".spec.volumeName") == f"{prefix}-near"

    _apply(kubectl, pod("late", image, "idle"))
    refusal = "node(s) didn't find available persistent volumes to bind"
    until(lambda: refusal in _field(kubectl, "pod/late", ".status.conditions[0].message"), timeout=90)
    assert _field(kubectl, "pvc/idle", ".status.phase") == "Pending"
    kubectl("delete", "pod/late", "pod/scratch", "pvc/idle")
    _reaches(kubectl, f"pv/{prefix}-near", "Released")
    assert kubectl("get", "pvc", "-o", "name") == ""
    kubectl("delete", f"storageclass/{prefix}", f"pv/{prefix}-far", f"pv/{prefix}-near")


SCENARIOS = (bind_retain_and_bind_again, wait_for_a_consumer_that_is_ephemeral)
