"""Indexes that find the pods matching a selector, and the terms matching a pod, without a scan."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from covey.api.selectors import Op, Requirement, Selector
from covey.scheduler.pod_info import AffinityTerm, NamespaceLabels, PodInfo

_K = TypeVar("_K", bound=Hashable)
_Keys = tuple[str, ...]
_Values = tuple[str | None, ...]
_Table = dict[str, dict[_Values, dict[str, int]]]  # namespace, label values, node: pods
_MAX_TABLES = 64


def adjust(counts: dict[_K, int], key: _K, by: int) -> None:
    """Adds to a count, and drops the key at zero so that the map shrinks as pods are removed."""
    if total := counts.get(key, 0) + by:
        counts[key] = total
    else:
        counts.pop(key, None)


def _is_exact(requirement: Requirement) -> bool:
    return requirement.op is Op.ABSENT or (requirement.op is Op.IN and len(requirement.values) == 1)


def _exact_values(requirements: tuple[Requirement, ...]) -> _Values:
    return tuple(each.values[0] if each.op is Op.IN else None for each in requirements)


class PodCountIndex:
    """Pods per node, tabulated by the label keys that selectors have asked about.

    A thousand sets that each select on `app` share one table, so placing a pod updates a few counts.
    """

    def __init__(self, assigned_pods: Mapping[str, tuple[PodInfo, str]]) -> None:
        self._assigned_pods = assigned_pods
        self._tables: dict[_Keys, _Table] = {}

    def update(self, pod: PodInfo, node: str, by: int) -> None:
        for keys, table in self._tables.items():
            _tabulate(table, keys, pod, node, by)

    def count(self, selector: Selector, namespace: str) -> Mapping[str, int]:
        requirements = selector.requirements
        rows = self._table(tuple(each.key for each in requirements)).get(namespace, {})
        if all(map(_is_exact, requirements)):
            return rows.get(_exact_values(requirements), {})
        total: dict[str, int] = {}
        for values, counts in rows.items():
            if all(map(Requirement.accepts, requirements, values)):
                for node, count in counts.items():
                    total[node] = total.get(node, 0) + count
        return total

    def _table(self, keys: _Keys) -> _Table:
        table = self._tables.pop(keys, None)
        if table is None:
            table = {}
            for pod, node in self._assigned_pods.values():
                _tabulate(table, keys, pod, node, 1)
            if len(self._tables) >= _MAX_TABLES:
                del self._tables[next(iter(self._tables))]
        self._tables[keys] = table  # the most recently used goes last
        return table


def _tabulate(table: _Table, keys: _Keys, pod: PodInfo, node: str, by: int) -> None:
    rows, values = table.setdefault(pod.namespace, {}), tuple(map(pod.labels.get, keys))
    adjust(rows.setdefault(values, {}), node, by)
    if not rows[values]:
        del rows[values]
        if not rows:
            del table[pod.namespace]


class TermIndex(Generic[_K]):
    """Keeps counts under affinity terms, and finds the terms that match a given pod."""

    def __init__(self) -> None:
        self._by_keys: dict[_Keys, dict[tuple[str | None, _Values], dict[AffinityTerm, dict[_K, int]]]] = {}

    def update(self, term: AffinityTerm, key: _K, by: int) -> None:
        exact = tuple(filter(_is_exact, term.selector.requirements))
        keys = tuple(each.key for each in exact)
        is_local = term.namespace_selector is None and len(term.namespaces) == 1
        bucket = (min(term.namespaces) if is_local else None, _exact_values(exact))
        buckets = self._by_keys.setdefault(keys, {})
        terms = buckets.setdefault(bucket, {})
        adjust(terms.setdefault(term, {}), key, by)
        if not terms[term]:
            del terms[term]
        if not terms:
            del buckets[bucket]
        if not buckets:
            del self._by_keys[keys]

    def matching(
        self, pod: PodInfo, known: NamespaceLabels
    ) -> Iterator[tuple[AffinityTerm, Mapping[_K, int]]]:
        for keys, buckets in self._by_keys.items():
            values = tuple(map(pod.labels.get, keys))
            for namespace in (pod.namespace, None):
                for term, counts in buckets.get((namespace, values), {}).items():
                    if term.matches(pod, known):
                        yield term, counts
