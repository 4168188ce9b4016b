"""Small manifests."""

SERVE = ["python3", "-u", "-m", "http.server", "8080", "--directory", "/etc"]
IDLE = ["sleep", "3600"]


def container(command=IDLE, **fields):
    return {"name": "app", "image": "host", "command": command, **fields}


def probe(**handler):
    return {**handler, "periodSeconds": 1}


def pod(name, command=IDLE, labels=None, spec=None, **fields):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"containers": [container(command, **fields)], **(spec or {})},
    }


def stateful_set(name, replicas, command=IDLE, spec=None, pod_spec=None, **fields):
    template = pod(name, command, spec=pod_spec, **fields)["spec"]
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "serviceName": name,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": template},
            **(spec or {}),
        },
    }


def service(name, app=None, port=None, **spec):
    spec = {"selector": {"app": app or name}, "ports": [{"port": 8080, **(port or {})}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def config_map(name, /, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
