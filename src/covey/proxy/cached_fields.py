"""The fields that a proxy on a real node caches. Every node holds every pod, so each field counts."""

from collections.abc import Mapping
from functools import lru_cache

from covey.api.objects import Obj, labels_of
from covey.api.pods import node_of
from covey.api.resources import ENDPOINT_SLICES, NODES, PODS, SERVICES, Resource
from covey.api.verbs import Transform
from covey.api.well_known import AFFINITY, AFFINITY_MIN_ENDPOINTS, PROXY_NAME, SERVICE_NAME
from covey.proxy.service_ports import COVEY_PROXY_NAME, exclusive_ip_of, packed
from covey.reconcile.trimming import IDENTITY, each, fields, keys, shared, whole

_MANAGED_BY, _FROM_PODS = "endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io"

_pod_metadata = fields(**IDENTITY, creationTimestamp=whole, labels=shared)
_endpoint = fields(
    addresses=whole,
    conditions=whole,
    hints=shared,
    nodeName=whole,
    targetRef=fields(name=whole, namespace=shared),
)
_slice_fields = fields(
    metadata=fields(**IDENTITY, labels=keys(SERVICE_NAME)),
    addressType=shared,
    ports=shared,
    endpoints=each(_endpoint),
)


@lru_cache(maxsize=16384)
def _spec_on(node: str) -> Obj:
    return {"nodeName": node}


def _pod(pod: Obj) -> Obj:
    """A pod that has finished, or is on the host's network, is cached without an address."""
    trimmed = {"metadata": _pod_metadata(pod["metadata"]), "spec": _spec_on(node_of(pod))}
    return {**trimmed, "status": {"podIP": ip}} if (ip := exclusive_ip_of(pod)) else trimmed


def _slice(slice_: Obj) -> Obj:
    """Kubernetes copies a Service's labels to its slices, so one without covey's label is kube-proxy's. It is
    packed, not dropped: a Service that has just been labelled is served from it until the copy is made."""
    labels, trimmed = labels_of(slice_), _slice_fields(slice_)
    idle = labels.get(_MANAGED_BY) == _FROM_PODS and labels.get(PROXY_NAME) != COVEY_PROXY_NAME
    return packed(trimmed) if idle else trimmed


TRANSFORMS: Mapping[Resource, Transform] = {
    PODS: _pod,
    NODES: fields(metadata=fields(**IDENTITY, labels=shared)),
    ENDPOINT_SLICES: _slice,
    SERVICES: fields(
        apiVersion=shared,
        kind=shared,
        metadata=fields(
            **IDENTITY, labels=keys(PROXY_NAME), annotations=keys(AFFINITY, AFFINITY_MIN_ENDPOINTS)
        ),
        spec=fields(
            type=shared,
            clusterIP=whole,
            clusterIPs=whole,
            externalIPs=whole,
            ports=shared,
            internalTrafficPolicy=shared,
            sessionAffinity=shared,
            sessionAffinityConfig=whole,
        ),
    ),
}
