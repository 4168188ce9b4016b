"""Computes a StatefulSet's status."""

from collections.abc import Iterator, Sequence

from covey.api.objects import dig
from covey.api.resources import STATEFUL_SETS
from covey.controllers.common.sets.controller_revisions import history_of
from covey.controllers.common.sets.steps import Step, Wait
from covey.controllers.common.sets.sync import SetView
from covey.controllers.statefulset.revisions import current_revision
from covey.controllers.statefulset.spec import StatefulSet
from covey.reconcile.actions import set_status


def sync_status(view: SetView[StatefulSet], _waits: Sequence[Wait]) -> Iterator[Step]:
    spec, members = view.spec, view.members
    states = members.states(spec.revision, view.now, spec.min_ready_seconds)
    history = history_of(view.obj, spec.selector, view.lister)
    rolled_out = spec.rolling and not spec.wanted - (states.updated & states.ready)
    current = spec.revision if rolled_out else current_revision(view, history)
    omitted_if_empty = {
        "readyReplicas": len(states.ready),
        "currentReplicas": len(members.built_from(current) - states.terminating),
        "updatedReplicas": len(states.updated - states.terminating),
        "conditions": dig(view.obj, "status", "conditions"),
    }
    status = {
        "observedGeneration": view.obj["metadata"]["generation"],
        "replicas": len(states.present),
        "availableReplicas": len(states.available),
        "currentRevision": current,
        "updateRevision": spec.revision,
        "collisionCount": 0,
        **{field: value for field, value in omitted_if_empty.items() if value},
    }
    yield from set_status(STATEFUL_SETS, view.obj, status)
