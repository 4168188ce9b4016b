"""Which nodes a pod's claims have or can get volumes on: upstream's VolumeBinding plugin."""

from collections.abc import Collection, Container, Iterator
from typing import NamedTuple

from covey.api.node_affinity import NodeSelectorTerm
from covey.api.objects import Key, Obj, annotations_of, key_of, name_of, uid_of
from covey.api.resources import PVCS, PVS
from covey.api.volume_binding import (
    Lister,
    available_volumes,
    class_of,
    ephemeral_template,
    ownership_problem,
    reserved_volume,
    with_claim_ref,
)
from covey.api.volumes import is_bound, node_terms_of, reaches, request_of, volume_name_of
from covey.api.well_known import SELECTED_NODE
from covey.reconcile.actions import Action, Patch, Update
from covey.scheduler.node_info import NodeInfo, Rejections
from covey.scheduler.plugins.volumes import Claims, unusable_claim

NODE_CONFLICT = "node(s) didn't match PersistentVolume's node affinity"
BIND_CONFLICT = "node(s) didn't find available persistent volumes to bind"

#: A volume that a claim can get, or None for a new one, and the nodes that would reach it.
_Option = tuple[Obj | None, list[NodeSelectorTerm]]


class _Delayed(NamedTuple):
    claim: Obj
    options: list[_Option]


class VolumeBinding:
    """One pod's view. `taken` names the free volumes that other pods are about to bind."""

    def __init__(
        self, pod: Obj, claims: Claims, volumes: Lister, classes: Collection[Obj], taken: Container[str]
    ) -> None:
        self._volumes, self._classes, self._taken = volumes, classes, taken
        self._required: list[list[NodeSelectorTerm]] = []
        self._delayed: list[_Delayed] = []
        self.all_bound = True
        #: What keeps the pod off every node.
        self.problem = _awaited_claim(pod, claims) or unusable_claim(claims)
        for claim in sorted(filter(None, claims.values()), key=request_of):
            self.problem = self.problem or ownership_problem(pod, claim) or self._add(claim)

    def _add(self, claim: Obj) -> str | None:
        name = volume_name_of(claim)
        if is_bound(claim):
            if (volume := self._volumes.get(Key("", name))) is None:
                subject = f'persistentvolumeclaim "{name_of(claim)}"'
                return f'{subject} bound to non-existent persistentvolume "{name}"'
            self._require(volume)
            return None
        self.all_bound = False
        storage_class = class_of(claim, self._classes)
        if not name and (volume := reserved_volume(claim, self._volumes)):
            self._require(volume)
            return None
        if name or not storage_class.waits_for_consumer:
            return "pod has unbound immediate PersistentVolumeClaims"
        free = available_volumes(claim, storage_class.name, self._volumes)
        if free and not storage_class.delays_binding:
            self._require(free[0])  # the controller is about to bind it
            return None
        options: list[_Option] = [(v, node_terms_of(v)) for v in free if name_of(v) not in self._taken]
        if not storage_class.obstacle:
            options.append((None, list(map(NodeSelectorTerm.of, storage_class.node_terms))))
        self._delayed.append(_Delayed(claim, options))
        return None

    def _require(self, volume: Obj) -> None:
        if terms := node_terms_of(volume):
            self._required.append(terms)

    def filter_nodes(self, nodes: list[NodeInfo]) -> Rejections:
        limited = [each for each in self._delayed if (None, []) not in each.options[-1:]]
        for node in nodes if self._required or limited else ():
            if not all(reaches(terms, node) for terms in self._required):
                yield node.name, NODE_CONFLICT
            elif len(list(self._choose(node))) < len(self._delayed):
                yield node.name, BIND_CONFLICT

    def pre_bind(self, node: NodeInfo) -> list[Action]:
        """The writes that lead the controller to bind the claims, on a node that passed the filter."""
        actions: list[Action] = []
        for claim, volume in self._choose(node):
            if volume:
                actions.append(Update(PVS, with_claim_ref(volume, claim)))
            elif annotations_of(claim).get(SELECTED_NODE) != node.name:
                metadata = {"uid": uid_of(claim), "annotations": {SELECTED_NODE: node.name}}
                actions.append(Patch(PVCS, key_of(claim), {"metadata": metadata}))
        return actions

    def _choose(self, node: NodeInfo) -> Iterator[tuple[Obj, Obj | None]]:
        chosen: set[str] = set()
        for claim, options in self._delayed:
            for volume, terms in options:
                if reaches(terms, node) and not (volume and name_of(volume) in chosen):
                    chosen.add(name_of(volume) if volume else "")
                    yield claim, volume
                    break


def _awaited_claim(pod: Obj, claims: Claims) -> str | None:
    for name, claim in claims.items():
        if claim is None and ephemeral_template(pod, name):
            return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    return None
