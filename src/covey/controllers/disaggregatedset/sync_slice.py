"""Reconciles the LeaderWorkerSets of one slice: scales them, or takes a step of a rollout."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from covey.api.kinds.disaggregatedset.roles import INITIAL_REPLICAS, is_external
from covey.api.objects import Obj, annotations_of, name_of
from covey.api.quantities import parse_count
from covey.api.resources import LEADER_WORKER_SETS
from covey.controllers.common.patches import guarded_patch
from covey.controllers.common.sets.steps import Step, Wait, WaitReason
from covey.controllers.disaggregatedset.children import build_lws
from covey.controllers.disaggregatedset.ownership import create_child, delete_lws
from covey.controllers.disaggregatedset.rollout import Budget, Counts, Revision, Rollout
from covey.controllers.disaggregatedset.spec import RoleSets, View, budget_of, count_in_status, replicas_of
from covey.reconcile.actions import Action, InOrder, RecordEvent


def sync_slice(view: View, index: int, targets: Counts) -> Iterator[Step]:
    revisions, spec = view.slices.get(index, {}), view.spec
    new = revisions.get(spec.revision, {})
    old = [sets for key, sets in revisions.items() if key != spec.revision]
    old.sort(key=_drain_order, reverse=True)
    rolling = any(replicas_of(lws) for sets in old for lws in sets.values())
    if rolling and (records := list(_record_initial_replicas(old, anew=not new))):
        yield InOrder(records)
        return
    is_over = not rolling and all(role in new and replicas_of(new[role]) == targets[role] for role in targets)
    yield from _delete_drained(view, old, is_over=is_over)
    if missing := [role for role in spec.roles if role not in new]:
        for role in missing:
            lws = build_lws(view.obj, index, spec.revision, spec.roles[role], 0 if rolling else targets[role])
            yield create_child(view, LEADER_WORKER_SETS, lws)
        if rolling and not new:
            message = f"Started rolling update to revision {spec.revision}"
            yield RecordEvent(view.obj, "RollingUpdateStarted", message, once=True)
    if not rolling:
        yield from _scale(view, new, targets, announce=False)
        # A rollback leaves these behind, and they would mislead the next rollout.
        yield from (_note(lws, None) for lws in new.values() if is_over and _initial_replicas(lws))
    elif not missing:
        yield from _roll(view, old, new, targets)


def _drain_order(sets: RoleSets) -> tuple[bool, str, int]:
    """The greatest goes first: a revision that cannot serve, or else the newest. Of two made in the same
    second, the one with fewer groups counts as the newer."""
    is_down = any(replicas_of(lws) and not count_in_status(lws, "readyReplicas") for lws in sets.values())
    created = max(lws["metadata"]["creationTimestamp"] for lws in sets.values())
    return is_down, created, -sum(_initial_replicas(lws) or replicas_of(lws) for lws in sets.values())


def _initial_replicas(lws: Obj) -> int:
    return parse_count(annotations_of(lws).get(INITIAL_REPLICAS, "")) or 0


def _record_initial_replicas(old: Sequence[RoleSets], *, anew: bool) -> Iterator[Action]:
    """Notes what the old revisions had, before any is drained.

    A new revision starts the count anew, unless a role is short of what it had: then each change in
    mid-rollout would lower its floor. For the same reason, notes are raised before any is lowered.
    """
    spare = Counter[str]()
    for sets in old:
        spare.update({role: replicas_of(lws) - _initial_replicas(lws) for role, lws in sets.items()})
    for sets in old:
        yield from (_note(s, replicas_of(s)) for s in sets.values() if replicas_of(s) > _initial_replicas(s))
    for sets in old if anew else ():
        if not _revision(sets).has_lost_a_role or not any(map(replicas_of, sets.values())):
            stale = (
                s for role, s in sets.items() if spare[role] >= 0 and replicas_of(s) < _initial_replicas(s)
            )
            yield from (_note(lws, replicas_of(lws)) for lws in stale)


def _note(lws: Obj, count: int | None) -> Action:
    patch = {"metadata": {"annotations": {INITIAL_REPLICAS: None if count is None else str(count)}}}
    return guarded_patch(LEADER_WORKER_SETS, lws, patch, if_unchanged=False)


def _delete_drained(view: View, old: Sequence[RoleSets], *, is_over: bool) -> Iterator[Action]:
    """A set goes once its groups have, so that its own controller applies the claims' retention policy.
    It stays while a rollout still counts on its initial replicas."""

    def is_needed(lws: Obj) -> bool:
        is_seen = count_in_status(lws, "observedGeneration") >= lws["metadata"]["generation"]
        has_groups = replicas_of(lws) or count_in_status(lws, "replicas") or not is_seen
        return bool(has_groups or (not is_over and _initial_replicas(lws)))

    for sets in old:
        if not any(map(is_needed, sets.values())):
            yield from (delete_lws(view, lws, f"Deleted drained LWS {name_of(lws)}") for lws in sets.values())


def _roll(view: View, old: Sequence[RoleSets], new: RoleSets, targets: Counts) -> Iterator[Step]:
    rollout = Rollout(_budgets(view, old, new, targets), [*map(_revision, old)], _revision(new))
    if (step := rollout.next_step()) is None:
        awaited = old if rollout.new.is_ready else [new]
        yield _wait(view, rollout, [lws for sets in awaited for lws in sets.values()])
        return
    # The old revisions shrink first, so that no role passes its surge between two writes.
    changes = zip((*old, new), (*step.old, step.new), strict=True)
    actions = [action for sets, counts in changes for action in _scale(view, sets, counts, announce=True)]
    if not any(count for counts in step.old for count in counts.values()):
        message = f"Completed rolling update to revision {view.spec.revision}"
        actions.append(RecordEvent(view.obj, "RollingUpdateCompleted", message))
    yield InOrder(actions)


def _budgets(view: View, old: Sequence[RoleSets], new: RoleSets, targets: Counts) -> Mapping[str, Budget]:
    """As upstream, an autoscaler cannot shrink the new revision until the rollout is over."""
    budgets = {role: Budget(0) for sets in (*old, new) for role in sets}
    for name, role in view.spec.roles.items():
        least = replicas_of(new[name]) if is_external(role) else 0
        budgets[name] = replace(budget_of(role, targets[name]), target=max(targets[name], least))
    return budgets


def _revision(sets: RoleSets) -> Revision:
    return Revision(
        {role: replicas_of(lws) for role, lws in sets.items()},
        {role: count_in_status(lws, "readyReplicas") for role, lws in sets.items()},
        {role: _initial_replicas(lws) for role, lws in sets.items()},
    )


def _wait(view: View, rollout: Rollout, sets: Sequence[Obj]) -> Wait:
    if unready := [name_of(lws) for lws in sets if count_in_status(lws, "readyReplicas") < replicas_of(lws)]:
        return Wait(
            WaitReason.ROLLOUT, f"the rollout waits for the groups of {', '.join(unready)} to be ready"
        )
    roles = ", ".join(rollout.roles_without_room())
    return Wait(
        WaitReason.ROLLOUT_STUCK,
        f"revision {view.spec.revision} has no room for another group of {roles}, and no old group can stop "
        "without passing maxUnavailable or leaving its revision short of a role",
        remedy=f"raise the maxSurge of {roles}",
    )


def _scale(view: View, sets: RoleSets, counts: Counts, *, announce: bool) -> Iterator[Action]:
    for role, lws in sets.items():
        before, after = replicas_of(lws), counts.get(role, 0)
        if before == after:
            continue
        patch = guarded_patch(LEADER_WORKER_SETS, lws, {"spec": {"replicas": after}}, if_unchanged=False)
        yield replace(patch, on_behalf_of=view.obj)
        if announce:
            way = "up" if after > before else "down"
            message = f"Scaling {way} {role} LWS {name_of(lws)} from {before} to {after} replicas"
            yield RecordEvent(view.obj, f"Scaling{way.title()}", message)
