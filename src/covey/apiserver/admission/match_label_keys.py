"""Merges `matchLabelKeys` and `mismatchLabelKeys` into a new pod's affinity and spread selectors."""

from collections.abc import Iterator

from covey.api.objects import Obj, dig


def merge_label_keys(pod: Obj) -> None:
    for term in _pod_terms(pod["spec"]):
        _merge_into_selector(term, pod["metadata"].get("labels", {}))


def _pod_terms(spec: Obj) -> Iterator[Obj]:
    """Yields each topology spread constraint and pod affinity term."""
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = dig(spec, "affinity", kind, default={})
        yield from affinity.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for preference in affinity.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield preference["podAffinityTerm"]


def _merge_into_selector(term: Obj, labels: Obj) -> None:
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in term.get(field, ()):
            if key in labels and "labelSelector" in term:
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                if requirement not in (
                    expressions := term["labelSelector"].setdefault("matchExpressions", [])
                ):
                    expressions.append(requirement)
