"""One step of a Deployment."""

from collections.abc import Callable, Sequence

from covey.api.objects import Obj, annotations_of, dig, is_terminating, name_of, with_metadata
from covey.api.resources import DEPLOYMENTS, REPLICA_SETS
from covey.controllers.deployment.revisions import (
    DESIRED,
    REVISION,
    draft,
    is_current,
    number_of,
    promoted,
    resized,
    share_of,
)
from covey.controllers.deployment.rollout import Limits, Size, is_recreate, rescale, roll
from covey.controllers.deployment.status import is_complete, status_of
from covey.reconcile.actions import Action, Create, Delete, InOrder, Plan, Record, Update, set_status


def plan_deployment(
    deployment: Obj,
    sets: Sequence[Obj],
    now: float,
    *,
    has_pods: Callable[[Obj], bool],
    is_taken: Callable[[Obj], bool],
) -> Plan:
    """`has_pods` counts a set's terminating pods too. `is_taken` says whether a draft's name is in use."""
    sets = sorted(
        sets, key=lambda each: (number_of(each), each["metadata"]["creationTimestamp"], name_of(each))
    )
    new = next((each for each in reversed(sets) if is_current(each, deployment)), None)
    old = [each for each in sets if each is not new]
    status, deadline = status_of(deployment, sets, new, now)
    if is_terminating(deployment):
        return Plan(set_status(DEPLOYMENTS, deployment, status))
    paused = bool(deployment["spec"].get("paused"))
    blocked = is_recreate(deployment) and any(_is_busy(each) or has_pods(each) for each in old)
    if new is None and not paused and not blocked:
        new = draft(deployment)
        if is_taken(new):
            status["collisionCount"] = status.get("collisionCount", 0) + 1
            return Plan(set_status(DEPLOYMENTS, deployment, status))
    limits, lineup = Limits.of(deployment), [*old, new] if new else old
    wanted = [
        resized(s, n, limits) for s, n in zip(lineup, _sizes(deployment, old, new, blocked), strict=True)
    ]
    if new:
        wanted[-1] = promoted(wanted[-1], deployment, max(map(number_of, old), default=0) + 1)
    # Sets first, so that a status never vouches for a generation that has not been acted on.
    steps = [step for pair in zip(lineup, wanted, strict=True) for step in _write(deployment, *pair)]
    if steps:
        return Plan([InOrder(steps)])
    if paused or is_complete(deployment, status):
        steps += _prune(deployment, old)
    numbered = deployment
    if new:
        annotations = {**annotations_of(deployment), REVISION: str(number_of(new))}
        numbered = with_metadata(deployment, annotations=annotations)
    if (updated := {**numbered, "status": status}) != deployment:
        # Through the status subresource, as upstream, because an annotation would raise the generation.
        steps.append(Update(DEPLOYMENTS, updated, "status"))
    return Plan(steps, deadline)


def _sizes(deployment: Obj, old: Sequence[Obj], new: Obj | None, blocked: bool) -> list[int]:
    limits, lineup = Limits.of(deployment), [*old, new] if new else old
    wanted = [Size.of(each).wanted for each in lineup]
    shares = [share_of(each, sum(wanted)) for each in lineup]
    chosen_for = {annotations_of(s).get(DESIRED) for s, count in zip(lineup, wanted, strict=True) if count}
    was_scaled = bool(chosen_for - {None, str(limits.replicas)})
    if deployment["spec"].get("paused"):
        is_mid_rollout = sum(map(bool, wanted)) > 1
        if new and is_mid_rollout and Size.of(new).available >= limits.replicas:
            return [*[0] * len(old), limits.replicas]
        return wanted if is_mid_rollout and not was_scaled else rescale(limits, shares)
    if is_recreate(deployment) or new is None:
        return [*[0] * len(old), *([0 if blocked else limits.replicas] if new else [])]
    if was_scaled:
        return rescale(limits, shares)
    return roll(limits, [Size.of(each) for each in old], Size.of(new))


def _is_busy(replica_set: Obj) -> bool:
    """It has pods, or its controller has yet to confirm that it has none."""
    size, seen = Size.of(replica_set), dig(replica_set, "status", "observedGeneration", default=0)
    return bool(size.wanted or size.present or seen < replica_set["metadata"].get("generation", 0))


def _write(deployment: Obj, before: Obj, after: Obj) -> list[Action]:
    steps: list[Action] = []
    if "uid" not in before["metadata"]:
        steps.append(Create(REPLICA_SETS, after, deployment))
    elif after != before:
        steps.append(Update(REPLICA_SETS, after))
    had, has = Size.of(before).wanted, Size.of(after).wanted
    if had != has:
        message = f"Scaled {'up' if has > had else 'down'} replica set {name_of(after)} from {had} to {has}"
        steps.append(Record(deployment, "ScalingReplicaSet", message))
    return steps


def _prune(deployment: Obj, old: Sequence[Obj]) -> list[Action]:
    kept = [each for each in old if not is_terminating(each)]
    excess = max(0, len(kept) - deployment["spec"].get("revisionHistoryLimit", 10))
    return [Delete(REPLICA_SETS, each, if_unchanged=True) for each in kept[:excess] if not _is_busy(each)]
