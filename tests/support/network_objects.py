"""Objects for network tests. Pods get their status from the test, which stands in for the kubelet."""

from covey.api.objects import Key
from covey.api.resources import ENDPOINT_SLICES, NODES, PODS, SERVICES
from covey.proxy.service_ports import slices_of


def key(name):
    return Key("default", name)


def service(name, selector=None, ports=({"port": 80},), annotations=None, labels=None, **spec):
    metadata = {
        "name": name,
        "namespace": "default",
        "annotations": annotations or {},
        "labels": labels or {},
    }
    spec = {"selector": selector, "ports": list(ports), **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}


def endpoints(name, ips, ports=({"port": 80},), unready=()):
    subset = {"addresses": [{"ip": ip} for ip in ips], "notReadyAddresses": [{"ip": ip} for ip in unready]}
    metadata = {"name": name, "namespace": "default"}
    subsets = [{**subset, "ports": list(ports)}]
    return {"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}


async def add_service(client, *args, **options):
    return (await client.create(SERVICES, service(*args, **options)))["spec"].get("clusterIP")


async def add_node(client, name, labels):
    await client.create(
        NODES, {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
    )


async def add_pod(client, name, ip, labels, *, ready=True, node="node-0", ports=(), **spec):
    spec = {"containers": [{"name": "main", "image": "host", "ports": list(ports)}], "nodeName": node, **spec}
    metadata = {"name": name, "namespace": "default", "labels": labels}
    await client.create(PODS, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], **_readiness(ready)}
    await client.patch(PODS, key(name), {"status": status}, subresource="status")


async def set_ready(client, name, ready):
    await client.patch(PODS, key(name), {"status": _readiness(ready)}, subresource="status")


def _readiness(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}


async def slices(client, name):
    return (await client.list(ENDPOINT_SLICES, slices_of(key(name)))).items
