"""Pods that fit nowhere, and which of them a change could help. Each method returns those to try again."""

from collections.abc import Hashable
from typing import NamedTuple

from covey.api.objects import Key
from covey.scheduler.indexes import TermIndex
from covey.scheduler.node_info import NodeRules
from covey.scheduler.plugins.inter_pod_affinity import AFFINITY, ANTI_AFFINITY, REPELLED, SPREAD
from covey.scheduler.pod_info import NamespaceLabels, Pod, PodTerm
from covey.scheduler.schedule_one import CLAIM_IN_USE, Refusal

_NOT_ABOUT_ROOM = {AFFINITY, ANTI_AFFINITY, REPELLED, SPREAD, CLAIM_IN_USE}


class _Wait(NamedTuple):
    topics: list[Hashable]
    arrivals: list[PodTerm]
    departures: list[PodTerm]
    line: Hashable | None


class Waiting:
    def __init__(self, namespaces: NamespaceLabels) -> None:
        self._namespaces = namespaces
        self._waits: dict[Key, _Wait] = {}
        self._topics: dict[Hashable, dict[Key, None]] = {}  # a claim's key, or REPELLED
        self._arrivals: TermIndex[Key] = TermIndex()
        self._departures: TermIndex[Key] = TermIndex()
        # Pods that lack the same room stand in line: while the first does not fit, none does.
        self._lines: dict[Hashable, dict[Key, None]] = {}

    def park(self, key: Key, pod: Pod, rules: NodeRules, refusal: Refusal) -> list[Key]:
        passing = refusal.passing
        arrivals = [*pod.affinity] if AFFINITY in passing else []
        arrivals += [spread.term for spread in pod.spreads if SPREAD in passing]
        departures = [*arrivals, *(pod.anti_affinity if ANTI_AFFINITY in passing else ())]
        topics: list[Hashable] = [Key(pod.namespace, claim) for claim in pod.claims]
        topics += passing & {REPELLED}
        line: Hashable | None = None
        if passing - _NOT_ABOUT_ROOM:
            line = key if passing & _NOT_ABOUT_ROOM else (rules, pod.requests, pod.ports)
        wait = _Wait(topics, arrivals, departures, line)
        if self._waits.get(key) == wait:
            return []
        next_in_line = self.release(key)
        self._waits[key] = wait
        self._note(key, wait, 1)
        return next_in_line

    def release(self, key: Key) -> list[Key]:
        wait = self._waits.pop(key, None)
        if wait is None:
            return []
        self._note(key, wait, -1)
        return [next(iter(self._lines[wait.line]))] if wait.line in self._lines else []

    def everyone(self) -> list[Key]:
        return list(self._waits)

    def on_claim(self, claim: Key) -> list[Key]:
        return list(self._topics.get(claim, ()))

    def on_arrival(self, pod: Pod) -> list[Key]:
        return [key for _, keys in self._arrivals.matching(pod, self._namespaces) for key in keys]

    def on_departure(self, pod: Pod) -> list[Key]:
        helped = [key for _, keys in self._departures.matching(pod, self._namespaces) for key in keys]
        helped += [next(iter(line)) for line in self._lines.values()]
        if pod.anti_affinity:
            helped += self._topics.get(REPELLED, ())
        for claim in pod.claims:
            helped += self.on_claim(Key(pod.namespace, claim))
        return helped

    def _note(self, key: Key, wait: _Wait, by: int) -> None:
        for term in wait.arrivals:
            self._arrivals.note(term, key, by)
        for term in wait.departures:
            self._departures.note(term, key, by)
        for groups, names in ((self._topics, set(wait.topics)), (self._lines, {wait.line} - {None})):
            for name in names:
                if by > 0:
                    groups.setdefault(name, {})[key] = None
                else:
                    del groups[name][key]
                    if not groups[name]:
                        del groups[name]
