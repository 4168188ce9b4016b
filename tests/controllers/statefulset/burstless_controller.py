"""A StatefulSet controller that, like Kubernetes' own, has never heard of burst."""

from dataclasses import replace

from covey.api.objects import with_metadata
from covey.api.resources import PODS, PVCS, REVISIONS
from covey.controllers.common.sets.controller import SetController, claimants, parent_of
from covey.controllers.statefulset.planner import RULES


def stock_statefulset_controller(context):
    rules = replace(RULES, read=lambda obj: RULES.read(with_metadata(obj, annotations={})))
    sets = SetController(context, "statefulset-controller", rules, reads=(PVCS, REVISIONS))
    sets.watch(PODS, sets.touch_member)
    sets.watch(PVCS, lambda claim: [sets.touch_member(pod) for pod in claimants(claim)])
    sets.watch(REVISIONS, lambda revision: sets.touch_set(parent_of(revision)))
    return sets
