"""NetworkPolicies that covey and kube-apiserver both accept or refuse. tests/upstream runs them on the latter."""
# ruff: noqa: E501 (a row a line)

import pytest

from tests.api.validation import cases

_PORT = "spec.ingress: [{ports: [{%s}]}]"
_PEER = "spec.egress: [{to: [{%s}]}]"
_BLOCK = _PEER % "ipBlock: {%s}"

# fmt: off
REFUSED = [
    ("spec.podSelector.matchLabels: {a: 'b c'}", 'spec.podSelector.matchLabels: Invalid value: "b c": a valid label must'),
    ("spec.podSelector.matchExpressions: [{key: a, operator: Is}]", 'spec.podSelector.matchExpressions[0].operator: Invalid value: "Is": not a valid selector operator'),
    ("spec.policyTypes: [ingress]", 'spec.policyTypes[0]: Unsupported value: "ingress": supported values: "Ingress", "Egress"'),
    ("spec.policyTypes: [Ingress, Egress, Ingress]", 'spec.policyTypes: Invalid value: ["Ingress","Egress","Ingress"]: may not specify more than two policyTypes'),
    (_PORT % "protocol: ICMP", 'spec.ingress[0].ports[0].protocol: Unsupported value: "ICMP": supported values: "TCP", "UDP", "SCTP"'),
    (_PORT % "port: 0", "spec.ingress[0].ports[0].port: Invalid value: 0: must be between 1 and 65535, inclusive"),
    (_PORT % "port: '80'", 'spec.ingress[0].ports[0].port: Invalid value: "80": must contain'),
    (_PORT % "port: 80, endPort: 79", "ports[0].endPort: Invalid value: 80: must be greater than or equal to `port`"),
    (_PORT % "port: 80, endPort: 65536", "ports[0].endPort: Invalid value: 65536: must be between 1 and 65535, inclusive"),
    (_PORT % "port: web, endPort: 90", "ports[0].endPort: Invalid value: 90: may not be specified when `port` is non-numeric"),
    (_PORT % "endPort: 90", "ports[0].endPort: Invalid value: 90: may not be specified when `port` is not specified"),
    (_PEER % "", "spec.egress[0].to[0]: Required value: must specify a peer"),
    (_PEER % "podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}", "spec.egress[0].to[0]: Forbidden: may not specify both ipBlock and another peer"),
    (_PEER % "namespaceSelector: {matchLabels: {'a b': c}}", 'spec.egress[0].to[0].namespaceSelector.matchLabels: Invalid value: "a b": name part must'),
    (_BLOCK % "", "spec.egress[0].to[0].ipBlock.cidr: Required value"),
    *((_BLOCK % f"cidr: '{text}'", f'ipBlock.cidr: Invalid value: "{text}": must be a valid CIDR value') for text in ("10.0.0.1", "10.0.0.0/33", "10.0.0.0/255.0.0.0", " 10.0.0.0/8")),
    (_BLOCK % "cidr: 10.0.0.0/8, except: [x]", 'ipBlock.except[0]: Invalid value: "x": must be a valid CIDR value'),
    *((_BLOCK % f"cidr: 10.0.0.0/8, except: ['{text}']", f'ipBlock.except[0]: Invalid value: "{text}": must be a strict subset of `cidr`') for text in ("10.0.0.0/8", "11.0.0.0/16", "::/64")),
]
ACCEPTED = [
    "spec: {}",
    "spec: {policyTypes: [Egress, Egress], ingress: [{}]}",
    _PORT % "protocol: SCTP",
    _PORT % "port: 80, endPort: 80",
    _PEER % "podSelector: {}, namespaceSelector: {}",
    _BLOCK % "cidr: 10.1.2.3/8, except: [10.0.0.0/9]",
    _BLOCK % "cidr: '::/0', except: ['fd00::/8']",
]
# fmt: on


class SharedNetworkPolicyTests:
    """Needs a fixture `client`."""

    @pytest.mark.parametrize(("changes", "message"), REFUSED, ids=cases.short)
    async def test_refused(self, client, changes, message):
        await cases.SharedValidationTests().test_refused(client, "NetworkPolicy", changes, message)

    @pytest.mark.parametrize("changes", ACCEPTED, ids=cases.short)
    async def test_accepted(self, client, changes):
        await cases.SharedValidationTests().test_accepted(client, "NetworkPolicy", changes)
