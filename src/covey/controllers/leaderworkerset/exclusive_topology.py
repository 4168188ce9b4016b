"""Gives a group or a subgroup a topology domain to itself, by pod affinity and anti-affinity."""

from covey.api.objects import Obj

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def add_exclusive_affinity(spec: Obj, topology: str, label: str, value: str) -> None:
    """Requires a domain with the pods that have this value of the label, and none with another value."""
    ours = [{"key": label, "operator": "In", "values": [value]}]
    theirs = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [value]}]
    for kind, expressions in (("podAffinity", ours), ("podAntiAffinity", theirs)):
        terms = spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(_REQUIRED, [])
        terms.append({"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology})
