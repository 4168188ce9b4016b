"""Keeps track of the pods that faults are aimed at, with work that grows only with what changed."""

from collections.abc import Callable, Collection, Iterable
from ipaddress import IPv4Address
from typing import Protocol

from covey.api.objects import Key, Obj, key_of, labels_of
from covey.api.pods import ip_of, is_finished, node_of
from covey.faults.target import PodFilter


class Lister(Protocol):
    def get(self, key: Key) -> Obj | None: ...

    def all(self) -> Collection[Obj]: ...


class PodIndex:
    """The pods and addresses that each tracked filter matches.

    A pod that has left the API, as after a forced deletion, may still have processes. Its address therefore
    counts until `release` says that its network is closed.
    """

    def __init__(
        self, pods: Lister, nodes: Lister, faults: Lister, is_attached: Callable[[str], bool]
    ) -> None:
        #: For planners to read.
        self.nodes, self.faults = nodes, faults
        self._pods = pods
        self._is_attached = is_attached
        #: Each matching pod's address, which is empty before it has one and after it has finished.
        self._members: dict[PodFilter, dict[Key, str]] = {}
        self._departed: dict[PodFilter, set[str]] = {}

    def track(self, filters: Collection[PodFilter]) -> None:
        """Follows exactly these filters from now on. Only a new one looks at every pod."""
        for unused in self._members.keys() - filters:
            del self._members[unused], self._departed[unused]
        for new in set(filters) - self._members.keys():
            matching = (pod for pod in self._pods.all() if new.matches(pod, self._node_under(pod)))
            self._members[new] = {key_of(pod): _address(pod) for pod in matching}
            self._departed[new] = set()

    def pods(self, target: PodFilter) -> list[Obj]:
        return [pod for pod in map(self._pods.get, self._members[target]) if pod]

    def addresses(self, target: PodFilter) -> set[str]:
        return self._departed[target].union(self._members[target].values()) - {""}

    def update(self, old: Obj | None, new: Obj | None) -> set[PodFilter]:
        """Takes in a pod event, and returns the filters whose pods or addresses it changed."""
        if not self._members or (old and new and _relevant_fields(old) == _relevant_fields(new)):
            return set()
        return self._match(key_of(new or old or {}), new)

    def rematch(self, pods: Iterable[Obj]) -> set[PodFilter]:
        """Like `update`, for pods whose node's labels have changed."""
        return {changed for pod in pods for changed in self._match(key_of(pod), pod)}

    def release(self, ip: str) -> set[PodFilter]:
        """Like `update`, for an address whose network was closed."""
        changed = {target for target, departed in self._departed.items() if ip in departed}
        for target in changed:
            self._departed[target].remove(ip)
        return changed

    def _match(self, key: Key, pod: Obj | None) -> set[PodFilter]:
        changed = set()
        for target, members in self._members.items():
            before = members.get(key)
            after = _address(pod) if pod and target.matches(pod, self._node_under(pod)) else None
            if before == after:
                continue
            changed.add(target)
            if after is None:
                del members[key]
            else:
                members[key] = after
            if before and (pod is None or is_finished(pod)) and self._is_attached(before):
                self._departed[target].add(before)
        return changed

    def _node_under(self, pod: Obj) -> Obj | None:
        return self.nodes.get(Key("", node_of(pod)))


def _relevant_fields(pod: Obj) -> tuple[object, ...]:
    return labels_of(pod), node_of(pod), ip_of(pod), is_finished(pod)


def _address(pod: Obj) -> str:
    """Parsed, because a client may write any status, and nothing but an address may reach a rule."""
    try:
        return "" if is_finished(pod) else str(IPv4Address(ip_of(pod)))
    except ValueError:
        return ""
