"""Sets Kubernetes' defaults for the NetworkPolicy kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj


def _set_network_policy_spec_defaults(spec: Obj) -> None:
    spec.setdefault("podSelector", {})
    spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


DEFAULTS = {
    "api.networking.v1.NetworkPolicySpec": _set_network_policy_spec_defaults,
    "api.networking.v1.NetworkPolicyPort": default_fields(protocol="TCP"),
}
