"""Creates and deletes what a DisaggregatedSet owns. As upstream, it adopts nothing."""

from covey.api.objects import Obj, name_of
from covey.api.resources import DISAGGREGATED_SETS, LEADER_WORKER_SETS, Resource
from covey.controllers.common.sets.ownership import name_conflict_wait
from covey.controllers.common.sets.steps import Wait
from covey.controllers.disaggregatedset.spec import View
from covey.reconcile.actions import Action, Create, Delete, InOrder, RecordEvent


def create_child(view: View, resource: Resource, child: Obj) -> Create | Wait:
    if occupant := view.lister.get(resource, name_of(child)):
        return name_conflict_wait(occupant, DISAGGREGATED_SETS.kind, view.spec.name)
    return Create(resource, child, on_behalf_of=view.obj)


def delete_lws(view: View, lws: Obj, message: str) -> Action:
    return InOrder([Delete(LEADER_WORKER_SETS, lws), RecordEvent(view.obj, "LWSDeleted", message, once=True)])
