"""Decides when a pause has ended by itself."""

from collections.abc import Sequence
from typing import Self

from covey.api.cluster_state import ClusterState
from covey.api.objects import uid_of
from covey.api.resources import FAULTS, PODS
from covey.faults.fault import PodFault
from covey.reconcile.actions import Action, Delete


class PauseFault(PodFault):
    kind = "pause"

    @classmethod
    def plan(cls, faults: Sequence[Self], state: ClusterState) -> list[Action]:
        """A pause is deleted once all of its pods are gone."""
        live = {uid_of(pod) for pod in state.all(PODS)}
        actions: list[Action] = []
        for fault in faults:
            ended = fault.applied and live.isdisjoint(fault.uids)
            actions += [Delete(FAULTS, fault.obj)] if ended else fault.mark_applied()
        return actions
