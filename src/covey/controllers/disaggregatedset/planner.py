"""Decides what a DisaggregatedSet needs: its scalers, each slice's LeaderWorkerSets, and their Services."""

from collections.abc import Iterator

from covey.api.kinds.disaggregatedset.roles import SERVICE_SUFFIX, is_external
from covey.api.objects import is_terminating, name_of
from covey.api.resources import ROLE_SCALERS, SERVICES
from covey.controllers.common.sets.steps import Step, Wait, WaitReason, plan_of
from covey.controllers.disaggregatedset.children import build_scaler, build_service
from covey.controllers.disaggregatedset.ownership import create_child, delete_lws
from covey.controllers.disaggregatedset.spec import View, count_in_status, replicas_of
from covey.controllers.disaggregatedset.status import sync_status
from covey.controllers.disaggregatedset.sync_slice import sync_slice
from covey.reconcile.actions import Delete, InOrder, Plan, RecordEvent


def plan_disaggregated_set(view: View, now: float) -> Plan:
    if is_terminating(view.obj):
        return Plan()
    steps = list(steps_of(view))
    waits = [step for step in steps if isinstance(step, Wait)]
    return plan_of(view.obj, [*steps, *sync_status(view, waits, now)])


def steps_of(view: View) -> Iterator[Step]:
    if view.spec.error:
        yield Wait(WaitReason.INVALID_SPEC, view.spec.error, remedy="correct the spec")
        return
    for index in view.slices.keys() - range(view.spec.slices):
        for lws in (lws for sets in view.slices[index].values() for lws in sets.values()):
            yield delete_lws(view, lws, f"Deleted LWS {name_of(lws)} for removed slice {index}")
    yield from _sync_scalers(view)
    if view.targets is not None:
        for index in range(view.spec.slices):
            yield from sync_slice(view, index, view.targets)
    yield from _sync_services(view)


def _sync_scalers(view: View) -> Iterator[Step]:
    """A new scaler starts from the groups that its role has, or from 1, since an HPA ignores one at 0."""
    external = [name for name, role in view.spec.roles.items() if is_external(role)]
    for role in view.scalers.keys() - external:
        message = f"Deleted scaler {name_of(view.scalers[role])} (role {role} is no longer External)"
        event = RecordEvent(view.obj, "ScalerDeleted", message, once=True)
        yield InOrder([Delete(ROLE_SCALERS, view.scalers[role]), event])
    for role in external - view.scalers.keys():
        counts = [replicas_of(sets[role]) for sets in view.slices.get(0, {}).values() if role in sets]
        scaler = build_scaler(view.obj, role, sum(counts) if counts else 1)
        step, name = create_child(view, ROLE_SCALERS, scaler), name_of(scaler)
        if not isinstance(step, Wait):
            event = RecordEvent(view.obj, "ScalerCreated", f"Created scaler {name} for role {role}")
            yield InOrder([step, event])
            continue
        yield step
        if step.reason is WaitReason.NAME_CONFLICT:
            message = f"Scaler {name} exists but is not controlled by this DisaggregatedSet; not adopting"
            yield RecordEvent(view.obj, "ScalerConflict", message, warning=True, once=True)


def _sync_services(view: View) -> Iterator[Step]:
    """A revision gets its Services once each of its roles has a ready group, and keeps them until it has
    been drained."""
    spec, services = view.spec, {name_of(service): service for service in view.owned(SERVICES)}
    kept = set[str]()
    for index in range(spec.slices):
        for revision, sets in view.slices.get(index, {}).items():
            is_latest = revision == spec.revision
            if not is_latest and not any(map(replicas_of, sets.values())):
                continue
            kept.update(name_of(lws) + SERVICE_SUFFIX for lws in sets.values())
            roles = spec.roles if is_latest else sets
            if all(count_in_status(sets.get(role, {}), "readyReplicas") for role in roles):
                wanted = (build_service(view.obj, index, revision, role) for role in roles)
                yield from (create_child(view, SERVICES, s) for s in wanted if name_of(s) not in services)
    yield from (Delete(SERVICES, services[name]) for name in services.keys() - kept)
