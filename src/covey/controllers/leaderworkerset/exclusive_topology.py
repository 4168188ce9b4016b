"""Gives a group or a subgroup a topology domain to itself, by pod affinity and anti-affinity."""

from covey.api.objects import Obj, dig

_KINDS = ("podAffinity", "podAntiAffinity")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def add_exclusive_affinity(spec: Obj, topology: str, label: str, value: str) -> None:
    """Requires a domain with the pods that have this value of the label, and none with another value.

    As upstream, a pod that already has both kinds of term for this topology is left as it is.
    """
    given = (dig(spec, "affinity", kind, _REQUIRED, default=()) for kind in _KINDS)
    if all(any(term.get("topologyKey") == topology for term in terms) for terms in given):
        return
    ours = [{"key": label, "operator": "In", "values": [value]}]
    theirs = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [value]}]
    for kind, expressions in zip(_KINDS, (ours, theirs), strict=True):
        terms = spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(_REQUIRED, [])
        terms.append({"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology})
