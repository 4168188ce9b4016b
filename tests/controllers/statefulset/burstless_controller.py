"""A StatefulSet controller that, like Kubernetes' own, ignores the burst annotation."""

from dataclasses import replace

from covey.api.objects import with_metadata
from covey.api.resources import CONTROLLER_REVISIONS, PODS, PVCS
from covey.controllers.common.sets.controller import SetController, parent_of, pods_for_claim
from covey.controllers.statefulset.planner import PLANNER


def burstless_statefulset_controller(context):
    planner = replace(PLANNER, read=lambda obj: PLANNER.read(with_metadata(obj, annotations={})))
    sets = SetController(context, "statefulset-controller", planner, reads=(PVCS, CONTROLLER_REVISIONS))
    sets.watch(PODS, sets.enqueue_member)
    sets.watch(PVCS, lambda claim: [sets.enqueue_member(pod) for pod in pods_for_claim(claim)])
    sets.watch(CONTROLLER_REVISIONS, lambda revision: sets.enqueue_set(parent_of(revision)))
    return sets
