"""Decides a Deployment's next step, as upstream's `syncDeployment` does."""

from collections.abc import Callable, Sequence

from covey.api.objects import Obj, annotations_of, dig, is_terminating, name_of, with_metadata
from covey.api.resources import DEPLOYMENTS, REPLICA_SETS
from covey.controllers.deployment.revisions import (
    DESIRED_REPLICAS,
    REVISION,
    as_newest_revision,
    has_current_template,
    new_replica_set,
    proportion_of,
    resized,
    revision_of,
)
from covey.controllers.deployment.rollout import (
    ReplicaCounts,
    RolloutLimits,
    is_recreate,
    rolling_update,
    scale_proportionally,
)
from covey.controllers.deployment.status import is_complete, status_of
from covey.reconcile.actions import Action, Create, Delete, InOrder, Plan, RecordEvent, Update, set_status


def plan_deployment(
    deployment: Obj,
    sets: Sequence[Obj],
    now: float,
    *,
    has_pods: Callable[[Obj], bool],
    name_in_use: Callable[[Obj], bool],
) -> Plan:
    """Creates, resizes and prunes ReplicaSets, and then writes the status.

    `has_pods` counts terminating pods too. `name_in_use` says whether a new ReplicaSet's name is taken.
    """
    sets = sorted(
        sets, key=lambda each: (revision_of(each), each["metadata"]["creationTimestamp"], name_of(each))
    )
    new = next((each for each in reversed(sets) if has_current_template(each, deployment)), None)
    old = [each for each in sets if each is not new]
    status, deadline = status_of(deployment, sets, new, now)
    if is_terminating(deployment):
        return Plan(set_status(DEPLOYMENTS, deployment, status))
    paused = bool(deployment["spec"].get("paused"))
    blocked = is_recreate(deployment) and any(_may_have_pods(each) or has_pods(each) for each in old)
    if new is None and not paused and not blocked:
        new = new_replica_set(deployment)
        if name_in_use(new):
            status["collisionCount"] = status.get("collisionCount", 0) + 1
            return Plan(set_status(DEPLOYMENTS, deployment, status))
    limits, all_sets = RolloutLimits.of(deployment), [*old, new] if new else old
    wanted = [
        resized(s, n, limits) for s, n in zip(all_sets, _sizes(deployment, old, new, blocked), strict=True)
    ]
    if new:
        wanted[-1] = as_newest_revision(wanted[-1], deployment, max(map(revision_of, old), default=0) + 1)
    # ReplicaSets are written first, so that `observedGeneration` never runs ahead of them.
    steps = [step for pair in zip(all_sets, wanted, strict=True) for step in _write(deployment, *pair)]
    if steps:
        return Plan([InOrder(steps)])
    if paused or is_complete(deployment, status):
        steps += _clean_up_old_sets(deployment, old)
    numbered = deployment
    if new:
        annotations = {**annotations_of(deployment), REVISION: str(revision_of(new))}
        numbered = with_metadata(deployment, annotations=annotations)
    if (updated := {**numbered, "status": status}) != deployment:
        # Through the status subresource, as upstream, because an annotation would raise the generation.
        steps.append(Update(DEPLOYMENTS, updated, "status"))
    return Plan(steps, deadline)


def _sizes(deployment: Obj, old: Sequence[Obj], new: Obj | None, blocked: bool) -> list[int]:
    limits, all_sets = RolloutLimits.of(deployment), [*old, new] if new else old
    wanted = [ReplicaCounts.of(each).wanted for each in all_sets]
    shares = [proportion_of(each, sum(wanted)) for each in all_sets]
    chosen_for = {
        annotations_of(s).get(DESIRED_REPLICAS) for s, count in zip(all_sets, wanted, strict=True) if count
    }
    was_scaled = bool(chosen_for - {None, str(limits.replicas)})
    if deployment["spec"].get("paused"):
        is_mid_rollout = sum(map(bool, wanted)) > 1
        if new and is_mid_rollout and ReplicaCounts.of(new).available >= limits.replicas:
            return [*[0] * len(old), limits.replicas]
        return wanted if is_mid_rollout and not was_scaled else scale_proportionally(limits, shares)
    if is_recreate(deployment) or new is None:
        return [*[0] * len(old), *([0 if blocked else limits.replicas] if new else [])]
    if was_scaled:
        return scale_proportionally(limits, shares)
    return rolling_update(limits, [ReplicaCounts.of(each) for each in old], ReplicaCounts.of(new))


def _may_have_pods(replica_set: Obj) -> bool:
    """Whether the ReplicaSet has pods, or its controller has yet to confirm that it has none."""
    size, seen = ReplicaCounts.of(replica_set), dig(replica_set, "status", "observedGeneration", default=0)
    return bool(size.wanted or size.present or seen < replica_set["metadata"].get("generation", 0))


def _write(deployment: Obj, before: Obj, after: Obj) -> list[Action]:
    steps: list[Action] = []
    if "uid" not in before["metadata"]:
        steps.append(Create(REPLICA_SETS, after, deployment))
    elif after != before:
        steps.append(Update(REPLICA_SETS, after))
    had, has = ReplicaCounts.of(before).wanted, ReplicaCounts.of(after).wanted
    if had != has:
        message = f"Scaled {'up' if has > had else 'down'} replica set {name_of(after)} from {had} to {has}"
        steps.append(RecordEvent(deployment, "ScalingReplicaSet", message))
    return steps


def _clean_up_old_sets(deployment: Obj, old: Sequence[Obj]) -> list[Action]:
    kept = [each for each in old if not is_terminating(each)]
    excess = max(0, len(kept) - deployment["spec"].get("revisionHistoryLimit", 10))
    return [
        Delete(REPLICA_SETS, each, if_unchanged=True) for each in kept[:excess] if not _may_have_pods(each)
    ]
