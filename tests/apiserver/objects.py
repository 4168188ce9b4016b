"""Builders of small objects for the API server's tests."""


def named(name, namespace="default", **meta):
    return {"metadata": {"name": name, "namespace": namespace, **meta}}


def config_map(name, namespace="default", **data):
    return {**named(name, namespace), "data": data}


def service(name, namespace="default", **spec):
    return {**named(name, namespace), "spec": {"ports": [{"name": "http", "port": 80}], **spec}}


def pod(name, labels=None, **spec):
    return {**named(name, labels=labels), "spec": {"containers": [{"name": "c", "image": "i:1"}], **spec}}


def stateful_set(name):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name)["spec"]}
    return {**named(name), "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}


def definition(plural="widgets", kind="Widget", group="example.com"):
    common = {
        "served": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {
            "status": {},
            "scale": {"specReplicasPath": ".spec.n", "statusReplicasPath": ".status.n"},
        },
    }
    versions = [{"name": "v1beta1", "storage": True, **common}, {"name": "v1", "storage": False, **common}]
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": plural, "kind": kind},
        "versions": versions,
    }
    meta = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    return {"metadata": meta, "spec": spec}
