"""Generated clusters and policies, and a plain evaluator that shares no code with covey's."""

from ipaddress import ip_address, ip_network

from hypothesis import strategies as st

from covey.api.well_known import DNS_IP

NAMESPACES = ("default", "other", "kube-system")
PORTS = (53, 80, 81, 90)
PROTOCOLS = ("TCP", "UDP")
IPS = tuple(f"10.244.0.{number}" for number in (2, 3, 4, 9))
#: Where DNS would be on Kubernetes.
_DNS_POD_IP = "10.244.0.1"


def policy(name, spec, namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def pod(ip, namespace, labels, ports):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"p{ip.rpartition('.')[2]}", "namespace": namespace, "labels": labels},
        "spec": {"containers": [{"name": "main", "image": "host", "ports": ports}]},
        "status": {"podIP": ip},
    }


DNS_POD = pod(
    DNS_IP,
    "kube-system",
    {"k8s-app": "kube-dns"},
    [
        {"name": "dns", "protocol": "UDP", "containerPort": 53},
        {"name": "dns-tcp", "protocol": "TCP", "containerPort": 53},
    ],
)

_keys, _values = st.sampled_from("ab"), st.sampled_from("xy")
_protocols, _numbers = st.sampled_from(PROTOCOLS), st.sampled_from(PORTS)
_namespace = st.sampled_from(("default", "default", *NAMESPACES))
labels = st.dictionaries(_keys, _values)
_expression = st.fixed_dictionaries(
    {"key": _keys, "operator": st.sampled_from(("In", "NotIn")), "values": st.lists(_values, min_size=1)}
) | st.fixed_dictionaries({"key": _keys, "operator": st.sampled_from(("Exists", "DoesNotExist"))})
_selector = st.fixed_dictionaries(
    {}, optional={"matchLabels": labels, "matchExpressions": st.lists(_expression, max_size=1)}
)
_block = st.fixed_dictionaries(
    {
        "cidr": st.sampled_from(("0.0.0.0/0", "10.244.0.0/28", "10.244.0.7/16")),
        "except": st.lists(st.sampled_from(("10.244.0.0/30", "10.244.0.3/32", "10.244.0.8/29")), max_size=2),
    }
) | st.sampled_from([{"cidr": cidr} for cidr in ("10.244.0.4/32", "10.96.0.0/16", "::/0")])
_peer = st.one_of(
    st.fixed_dictionaries({"podSelector": _selector | st.just({"matchLabels": {"k8s-app": "kube-dns"}})}),
    st.fixed_dictionaries({"namespaceSelector": _selector}, optional={"podSelector": _selector}),
    st.fixed_dictionaries({"ipBlock": _block}),
)
_port = st.one_of(
    st.fixed_dictionaries(
        {"protocol": _protocols}, optional={"port": _numbers | st.sampled_from(("web", "dns"))}
    ),
    st.fixed_dictionaries(
        {"protocol": _protocols, "port": st.sampled_from((53, 80)), "endPort": st.sampled_from((80, 81, 89))}
    ),
)


def _rules(peers):
    fields = {peers: st.lists(_peer, max_size=3), "ports": st.lists(_port, max_size=3)}
    return st.lists(st.fixed_dictionaries(fields), max_size=2)


_spec = st.fixed_dictionaries(
    {
        "podSelector": st.just({}) | _selector,
        "policyTypes": st.sampled_from((["Ingress"], ["Egress"], ["Ingress", "Egress"])),
        "ingress": _rules("from"),
        "egress": _rules("to"),
    }
)
policies = st.lists(st.tuples(_spec, _namespace), min_size=1, max_size=4).map(
    lambda drawn: [policy(f"n{number}", *each) for number, each in enumerate(drawn)]
)
_web = st.fixed_dictionaries({"name": st.just("web"), "protocol": _protocols, "containerPort": _numbers})
pods = st.tuples(*(st.builds(pod, st.just(ip), _namespace, labels, st.lists(_web, max_size=1)) for ip in IPS))
namespaces = st.fixed_dictionaries(dict.fromkeys(NAMESPACES, labels))


def connections(some_pods):
    return [
        (source, destination, protocol, port)
        for source in some_pods
        for destination in (*some_pods, DNS_POD)
        for protocol in PROTOCOLS
        for port in PORTS
        if source is not destination
    ]


def denying(all_policies, labels_by_namespace, source, destination, protocol, port):
    """The names of the policies that deny a connection. It is allowed if there is none."""

    def has_peer(peer, namespace, other):
        if block := peer.get("ipBlock"):
            ip = ip_address(_DNS_POD_IP if other is DNS_POD else other["status"]["podIP"])
            inside = [ip in ip_network(c, strict=False) for c in (block["cidr"], *block.get("except", ()))]
            return inside[0] and not any(inside[1:])
        meta = other["metadata"]
        if "namespaceSelector" in peer:
            in_namespace = _matches(peer["namespaceSelector"], labels_by_namespace[meta["namespace"]])
        else:
            in_namespace = meta["namespace"] == namespace
        return in_namespace and _matches(peer.get("podSelector", {}), meta["labels"])

    def has_port(wanted):
        if wanted["protocol"] != protocol or "port" not in wanted:
            return wanted["protocol"] == protocol
        if isinstance(wanted["port"], str):
            declared = {"name": wanted["port"], "protocol": protocol, "containerPort": port}
            return declared in destination["spec"]["containers"][0]["ports"]
        return wanted["port"] <= port <= wanted.get("endPort", wanted["port"])

    for kind, peers, own, other in (
        ("Egress", "to", source, destination),
        ("Ingress", "from", destination, source),
    ):
        namespace = own["metadata"]["namespace"]
        selecting = [
            each
            for each in all_policies
            if kind in each["spec"]["policyTypes"]
            and each["metadata"]["namespace"] == namespace
            and _matches(each["spec"]["podSelector"], own["metadata"]["labels"])
        ]
        if selecting and not any(
            (not rule[peers] or any(has_peer(peer, namespace, other) for peer in rule[peers]))
            and (not rule["ports"] or any(map(has_port, rule["ports"])))
            for each in selecting
            for rule in each["spec"][kind.lower()]
        ):
            return [each["metadata"]["name"] for each in selecting]
    return []


def _matches(selector, has):
    tests = {
        "In": lambda term: has.get(term["key"]) in term["values"],
        "NotIn": lambda term: has.get(term["key"]) not in term["values"],
        "Exists": lambda term: term["key"] in has,
        "DoesNotExist": lambda term: term["key"] not in has,
    }
    return selector.get("matchLabels", {}).items() <= has.items() and all(
        tests[term["operator"]](term) for term in selector.get("matchExpressions", ())
    )
