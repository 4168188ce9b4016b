"""A snapshot of the cluster's objects, which `wait`, `why` and `status` read."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from covey.api.objects import Key, Obj, controller_of, key_of, uid_of
from covey.api.resources import JOBS, LEADER_WORKER_SETS, PODS, REPLICA_SETS, Resource

#: What `pods_of` needs in a state.
OWNED = (PODS, REPLICA_SETS, JOBS, LEADER_WORKER_SETS)


class ClusterState:
    def __init__(self, objects: Mapping[Resource, Iterable[Obj]], now: float) -> None:
        self.now = now
        self._objects = {resource: {key_of(obj): obj for obj in some} for resource, some in objects.items()}

    def get(self, resource: Resource, key: Key) -> Obj | None:
        return self._objects.get(resource, {}).get(key)

    def all(self, resource: Resource, namespace: str = "") -> list[Obj]:
        found = self._objects.get(resource, {})
        return [found[key] for key in sorted(found, key=natural_order) if namespace in ("", key.namespace)]

    def children(self, owner: Obj) -> Sequence[Obj]:
        """The pods and workloads that `owner` controls."""
        return self._by_controller.get(uid_of(owner), ())

    def pods_of(self, owner: Obj) -> list[Obj]:
        """Returns the pods that `owner` controls, directly or through other workloads or leader pods."""
        found: dict[str, Obj] = {}
        pending = list(self.children(owner))
        for child in pending:
            if uid_of(child) not in found:  # owners can form a cycle
                found[uid_of(child)] = child
                pending += self.children(child)
        return sorted(
            (obj for obj in found.values() if obj["kind"] == "Pod"), key=lambda o: natural_order(key_of(o))
        )

    @cached_property
    def _by_controller(self) -> dict[str, list[Obj]]:
        children: dict[str, list[Obj]] = {}
        for resource in OWNED:
            for obj in self._objects.get(resource, {}).values():
                if controller := controller_of(obj):
                    children.setdefault(controller["uid"], []).append(obj)
        return children


def natural_order(key: Key) -> tuple[str, list[str]]:
    """Returns a sort key that puts web-2 before web-10."""
    return key.namespace, [part.zfill(10) if part.isdigit() else part for part in key.name.split("-")]
