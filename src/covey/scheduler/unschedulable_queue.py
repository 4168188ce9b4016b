"""Holds the pods that fit nowhere, like upstream's unschedulable pool with its queueing hints."""

from collections.abc import Hashable
from typing import NamedTuple

from covey.api.objects import Key
from covey.scheduler.indexes import TermIndex
from covey.scheduler.node_constraints import NodeConstraints
from covey.scheduler.plugins.inter_pod_affinity import AFFINITY, ANTI_AFFINITY, EXISTING_ANTI_AFFINITY
from covey.scheduler.plugins.pod_topology_spread import SPREAD
from covey.scheduler.plugins.volume_binding import BIND_CONFLICT, NODE_CONFLICT
from covey.scheduler.plugins.volumes import CLAIM_IN_USE
from covey.scheduler.pod_info import AffinityTerm, NamespaceLabels, PodInfo
from covey.scheduler.schedule_one import FitError

_NOT_ABOUT_CAPACITY = {
    AFFINITY,
    ANTI_AFFINITY,
    EXISTING_ANTI_AFFINITY,
    SPREAD,
    CLAIM_IN_USE,
    NODE_CONFLICT,
    BIND_CONFLICT,
}


class _Entry(NamedTuple):
    subjects: list[Hashable]
    added_terms: list[AffinityTerm]
    removed_terms: list[AffinityTerm]
    fifo: Hashable | None


class UnschedulableQueue:
    """Each public method returns the keys of the pods that are now worth another attempt."""

    def __init__(self, namespaces: NamespaceLabels) -> None:
        self._namespaces = namespaces
        self._entries: dict[Key, _Entry] = {}
        self._subjects: dict[Hashable, dict[Key, None]] = {}  # a claim's key, or EXISTING_ANTI_AFFINITY
        self._added_terms: TermIndex[Key] = TermIndex()
        self._removed_terms: TermIndex[Key] = TermIndex()
        # Pods that lack the same capacity share a FIFO. Only its head is retried: if that fails, all would.
        self._fifos: dict[Hashable, dict[Key, None]] = {}

    def add(self, key: Key, pod: PodInfo, constraints: NodeConstraints, error: FitError) -> list[Key]:
        resolvable = error.resolvable
        added_terms = [*pod.affinity] if AFFINITY in resolvable else []
        added_terms += [spread.term for spread in pod.spread_constraints if SPREAD in resolvable]
        removed_terms = [*added_terms, *(pod.anti_affinity if ANTI_AFFINITY in resolvable else ())]
        subjects: list[Hashable] = [Key(pod.namespace, claim) for claim in pod.claims]
        subjects += resolvable & {EXISTING_ANTI_AFFINITY}
        fifo: Hashable | None = None
        if resolvable - _NOT_ABOUT_CAPACITY:
            fifo = key if resolvable & _NOT_ABOUT_CAPACITY else (constraints, pod.requests, pod.ports)
        entry = _Entry(subjects, added_terms, removed_terms, fifo)
        if self._entries.get(key) == entry:
            return []
        next_in_fifo = self.remove(key)
        self._entries[key] = entry
        self._update(key, entry, 1)
        return next_in_fifo

    def remove(self, key: Key) -> list[Key]:
        entry = self._entries.pop(key, None)
        if entry is None:
            return []
        self._update(key, entry, -1)
        return [next(iter(self._fifos[entry.fifo]))] if entry.fifo in self._fifos else []

    def all_pods(self) -> list[Key]:
        return list(self._entries)

    def on_claim(self, claim: Key) -> list[Key]:
        return list(self._subjects.get(claim, ()))

    def on_pod_added(self, pod: PodInfo) -> list[Key]:
        return [key for _, keys in self._added_terms.matching(pod, self._namespaces) for key in keys]

    def on_pod_removed(self, pod: PodInfo) -> list[Key]:
        retry = [key for _, keys in self._removed_terms.matching(pod, self._namespaces) for key in keys]
        retry += [next(iter(fifo)) for fifo in self._fifos.values()]
        if pod.anti_affinity:
            retry += self._subjects.get(EXISTING_ANTI_AFFINITY, ())
        for claim in pod.claims:
            retry += self.on_claim(Key(pod.namespace, claim))
        return retry

    def _update(self, key: Key, entry: _Entry, by: int) -> None:
        for term in entry.added_terms:
            self._added_terms.update(term, key, by)
        for term in entry.removed_terms:
            self._removed_terms.update(term, key, by)
        for groups, names in ((self._subjects, set(entry.subjects)), (self._fifos, {entry.fifo} - {None})):
            for name in names:
                if by > 0:
                    groups.setdefault(name, {})[key] = None
                else:
                    del groups[name][key]
                    if not groups[name]:
                        del groups[name]
