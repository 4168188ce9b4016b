"""A StatefulSet's status."""

from collections.abc import Iterator, Sequence

from covey.api.objects import dig
from covey.api.resources import STATEFUL_SETS
from covey.controllers.common.sets.controller_revisions import history_of
from covey.controllers.common.sets.steps import Step, Wait
from covey.controllers.common.sets.sync import Scene
from covey.controllers.statefulset.revisions import current_revision
from covey.controllers.statefulset.spec import StatefulSet
from covey.reconcile.actions import set_status


def report(scene: Scene[StatefulSet], _waits: Sequence[Wait]) -> Iterator[Step]:
    spec, roster = scene.spec, scene.roster
    census = roster.census(spec.revision, scene.now, spec.min_ready_seconds)
    history = history_of(scene.obj, spec.selector, scene.around)
    rolled_out = spec.rolling and not spec.wanted - (census.updated & census.ready)
    current = spec.revision if rolled_out else current_revision(scene, history)
    omitted_if_empty = {
        "readyReplicas": len(census.ready),
        "currentReplicas": len(roster.built_from(current) - census.terminating),
        "updatedReplicas": len(census.updated - census.terminating),
        "conditions": dig(scene.obj, "status", "conditions"),
    }
    status = {
        "observedGeneration": scene.obj["metadata"]["generation"],
        "replicas": len(census.present),
        "availableReplicas": len(census.available),
        "currentRevision": current,
        "updateRevision": spec.revision,
        "collisionCount": 0,
        **{field: value for field, value in omitted_if_empty.items() if value},
    }
    yield from set_status(STATEFUL_SETS, scene.obj, status)
