"""The fields of a pod that the scheduler reads, as in upstream's PodInfo."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from covey.api.objects import Obj, controller_of, dig, is_terminating, labels_of, namespace_of
from covey.api.pods import claim_names, is_sidecar
from covey.api.selectors import Op, Requirement, Selector
from covey.scheduler.node_info import milli_value

# Facts that are counted as if they were labels. No real label has a space in its key.
TERMINATING = "is terminating"
OWNER = "controller uid"
NOT_TERMINATING = Requirement(TERMINATING, Op.ABSENT)
_NO_POD = Selector((Requirement(OWNER, Op.IN, ()),))

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

NamespaceLabels = Mapping[str, Mapping[str, str]]


class AffinityTerm(NamedTuple):
    """Selects pods, and names the node label whose values are the topology domains."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    topology_key: str

    def covers(self, namespace: str, known: NamespaceLabels) -> bool:
        selector = self.namespace_selector
        return namespace in self.namespaces or (
            selector is not None and selector.matches(known.get(namespace, {}))
        )

    def matches(self, pod: "PodInfo", known: NamespaceLabels) -> bool:
        return self.covers(pod.namespace, known) and self.selector.matches(pod.labels)


class SpreadConstraint(NamedTuple):
    term: AffinityTerm
    max_skew: int
    min_domains: int
    required: bool
    honours_affinity: bool
    honours_taints: bool


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str  # empty for every address

    def conflicts_with(self, other: "HostPort") -> bool:
        addresses = {self.address, other.address}
        return self[:2] == other[:2] and (len(addresses) == 1 or "" in addresses)


@dataclass(frozen=True, slots=True)
class PodInfo:
    namespace: str
    labels: Mapping[str, str]
    requests: tuple[tuple[str, int], ...]  # in thousandths
    ports: tuple[HostPort, ...]
    claims: tuple[str, ...]
    affinity: tuple[AffinityTerm, ...]
    anti_affinity: tuple[AffinityTerm, ...]
    preferred_terms: tuple[tuple[AffinityTerm, int], ...]  # anti-affinity has a negative weight
    spread_constraints: tuple[SpreadConstraint, ...]

    @classmethod
    def of(cls, pod: Obj) -> "PodInfo":
        spec = pod["spec"]
        affinity = dig(spec, "affinity", "podAffinity", default={})
        anti_affinity = dig(spec, "affinity", "podAntiAffinity", default={})
        return cls(
            namespace_of(pod),
            counted_labels(pod),
            _requests(spec),
            tuple(_host_ports(spec)),
            tuple(claim_names(pod)),
            tuple(_term(term, pod) for term in affinity.get(_REQUIRED) or ()),
            tuple(_term(term, pod) for term in anti_affinity.get(_REQUIRED) or ()),
            tuple(
                (_term(each.get("podAffinityTerm") or {}, pod), sign * each.get("weight", 0))
                for sign, side in ((1, affinity), (-1, anti_affinity))
                for each in side.get(_PREFERRED) or ()
            ),
            tuple(_spread(each, pod) for each in spec.get("topologySpreadConstraints") or ()),
        )


def counted_labels(pod: Obj) -> dict[str, str]:
    labels = dict(labels_of(pod))
    if owner := controller_of(pod):
        labels[OWNER] = owner["uid"]
    if is_terminating(pod):
        labels[TERMINATING] = ""
    return labels


def _term(spec: Obj, pod: Obj) -> AffinityTerm:
    selector, labels = _NO_POD, labels_of(pod)
    if spec.get("labelSelector") is not None:
        own = (
            Requirement(key, op, (labels[key],))
            for field, op in (("matchLabelKeys", Op.IN), ("mismatchLabelKeys", Op.NOT_IN))
            for key in spec.get(field) or ()
            if key in labels
        )
        selector = Selector.of((*Selector.from_spec(spec["labelSelector"]).requirements, *own))
    by_label = spec.get("namespaceSelector")
    return AffinityTerm(
        selector,
        frozenset(spec.get("namespaces") or ([namespace_of(pod)] if by_label is None else ())),
        None if by_label is None else Selector.from_spec(by_label),
        spec.get("topologyKey", ""),
    )


def _spread(spec: Obj, pod: Obj) -> SpreadConstraint:
    term = _term(spec, pod)
    # Upstream counts no pods for an empty selector, and never a terminating one.
    selector = Selector((*term.selector.requirements, NOT_TERMINATING)) if term.selector else _NO_POD
    return SpreadConstraint(
        term._replace(selector=selector),
        spec.get("maxSkew", 1),
        spec.get("minDomains") or 1,
        required=spec.get("whenUnsatisfiable") != "ScheduleAnyway",
        honours_affinity=spec.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=spec.get("nodeTaintsPolicy") == "Honor",
    )


def _amounts(holder: Obj) -> dict[str, int]:
    resources = holder.get("resources") or {}
    asked = {**(resources.get("limits") or {}), **(resources.get("requests") or {})}
    return {name: milli_value(amount) for name, amount in asked.items()}


def _requests(spec: Obj) -> tuple[tuple[str, int], ...]:
    """The most that the pod needs at any one time: init containers run alone, beside earlier sidecars."""
    containers, inits = spec.get("containers") or (), spec.get("initContainers") or ()
    if not spec.get("overhead") and not any(each.get("resources") for each in (spec, *containers, *inits)):
        return ()
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in inits:
        if is_sidecar(container):
            running.update(_amounts(container))
        else:
            peak |= running + Counter(_amounts(container))
    for container in containers:
        running.update(_amounts(container))
    total = Counter({**_amounts(spec), **(peak | running)})
    for name, amount in dig(spec, "resources", "requests", default={}).items():
        total[name] = milli_value(amount)
    total.update({name: milli_value(amount) for name, amount in (spec.get("overhead") or {}).items()})
    return tuple(sorted((+total).items()))


def _host_ports(spec: Obj) -> Iterator[HostPort]:
    for container in (
        *(spec.get("containers") or ()),
        *filter(is_sidecar, spec.get("initContainers") or ()),
    ):
        for port in container.get("ports") or ():
            if number := port.get("hostPort"):
                address = port.get("hostIP", "")
                yield HostPort(port.get("protocol", "TCP"), number, "" if address == "0.0.0.0" else address)
