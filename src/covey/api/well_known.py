"""Well-known labels, annotations and addresses."""

CLUSTER_DOMAIN = "cluster.local"
POD_CIDR = "10.244.0.0/16"
SERVICE_CIDR = "10.96.0.0/16"
API_IP = "10.96.0.1"
DNS_IP = "10.96.0.10"
ROUTER_IP = "169.254.1.1"
#: The address of the command that `covey run` runs.
COMMAND_IP = "10.244.255.1"
HOST_IMAGE = "host"
GPU = "nvidia.com/gpu"
#: The condition of a node whose GPUs are the host's, which all nodes share.
HOST_GPUS = "HostGPUs"

BURST = "covey/burst"  # an annotation, and the scheduling gate on real Kubernetes
BURST_ALPHA = "statefulset.alpha.kubernetes.io/burst"
AFFINITY = "covey/affinity"
AFFINITY_MIN_ENDPOINTS = "covey/affinity-min-endpoints"
SUBDOMAIN = "covey/subdomain"
TOLERATE_UNREADY = "service.alpha.kubernetes.io/tolerate-unready-endpoints"

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
HEADLESS = "service.kubernetes.io/headless"
PROXY_NAME = "service.kubernetes.io/service-proxy-name"
SERVICE_NAME = "kubernetes.io/service-name"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
POD_SECURITY = "pod-security.kubernetes.io/"  # the prefix of a namespace's labels
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"

POD_NAME = "statefulset.kubernetes.io/pod-name"
POD_INDEX = "apps.kubernetes.io/pod-index"
REVISION_HASH = "controller-revision-hash"

LWS_NAME = "leaderworkerset.sigs.k8s.io/name"
LWS_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
LWS_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"


NODE_READY_CONDITION = {
    "type": "Ready",
    "status": "True",
    "reason": "KubeletReady",
    "message": "covey runs this node",
}

#: Where `covey status` asks an embedded cluster for the pods whose image has been replaced in the cache.
STALE_PODS_ROUTE = "/covey.internal/stale-pods"
