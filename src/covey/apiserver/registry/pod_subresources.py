"""A pod's `binding` and `eviction` subresources."""

import time
from dataclasses import replace
from typing import Any

from covey.api.errors import ApiError, FieldError, TooManyRequests, conflict, invalid
from covey.api.objects import Obj, dig, format_time, is_terminating, labels_of, name_of, set_condition
from covey.api.pods import is_finished, is_ready, node_of, phase_of
from covey.api.resources import PDBS, PODS
from covey.api.selectors import Scope, Selector
from covey.apiserver.registry.deletion import DeleteOptions, check_preconditions
from covey.apiserver.registry.registry import Registry
from covey.apiserver.registry.write_request import WriteRequest
from covey.apiserver.request_bodies import field_of, parse_delete_options

_CREATED = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}
_EVICTED = {
    "type": "DisruptionTarget",
    "status": "True",
    "reason": "EvictionByEvictionAPI",
    "message": "Eviction API: evicting",
}


def bind(registry: Registry, write: WriteRequest, body: Any) -> Obj:
    name, node = write.key.name, field_of(body, "target.name", str)
    if not node:
        raise invalid("", "Binding", name, [FieldError.required("target.name")])
    pod = registry.require(PODS, write.key)
    uid, version = field_of(body, "metadata.uid", str), field_of(body, "metadata.resourceVersion", str)
    check_preconditions(PODS, pod, DeleteOptions(uid or None, version or None))
    for refused, why in (
        (is_terminating(pod), "is being deleted, cannot be assigned to a host"),
        (node_of(pod), f'is already assigned to node "{node_of(pod)}"'),
        (pod["spec"].get("schedulingGates"), "has non-empty .spec.schedulingGates"),
    ):
        if refused:
            raise conflict("pods/binding", name, f"pod {name} {why}")
    bound = {**pod, "spec": {**pod["spec"], "nodeName": node}}
    bound = _with_condition(bound, {"type": "PodScheduled", "status": "True"})
    registry.save(PODS, pod, bound, write.options.dry_run)
    return _CREATED


def evict(registry: Registry, write: WriteRequest, body: Any) -> Obj:
    options = parse_delete_options(field_of(body, "deleteOptions", dict) or {})
    options = replace(options, dry_run=options.dry_run or write.options.dry_run)
    pod = registry.require(PODS, write.key)
    check_preconditions(PODS, pod, options)
    if not (is_finished(pod) or phase_of(pod) == "Pending" or is_terminating(pod)):
        budgets = [
            b
            for b in registry.store.latest_in(PDBS.id, Scope(write.key.namespace))
            if _budget_selects(b, pod)
        ]
        if len(budgets) > 1:
            raise ApiError("This pod has more than one PodDisruptionBudget, which eviction does not support.")
        if budgets and not _is_exempt_from_budget(budgets[0], pod):
            registry.save(PDBS, budgets[0], _check_and_decrement(budgets[0], pod), options.dry_run)
    if not is_terminating(pod):
        registry.save(PODS, pod, _with_condition(pod, _EVICTED), options.dry_run)
    registry.delete(PODS, write.key, replace(options, if_resource_version=None))
    return _CREATED


def _with_condition(pod: Obj, condition: Obj) -> Obj:
    conditions = set_condition(pod["status"].get("conditions"), condition, time.time())
    return {**pod, "status": {**pod["status"], "conditions": conditions}}


def _budget_selects(budget: Obj, pod: Obj) -> bool:
    selector = dig(budget, "spec", "selector")
    return selector is not None and Selector.from_spec(selector).matches(labels_of(pod))


def _is_exempt_from_budget(budget: Obj, pod: Obj) -> bool:
    """Whether an eviction leaves the budget alone: the pod is unready, and the policy allows evicting it."""
    status = budget["status"]
    healthy = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    return not is_ready(pod) and (
        healthy or dig(budget, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
    )


def _check_and_decrement(budget: Obj, pod: Obj) -> Obj:
    """Returns the budget with one disruption used, or raises 429, as upstream's checkAndDecrement does."""
    status = budget["status"]
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        why = "is still being processed by the server."
    elif status.get("disruptionsAllowed", 0) <= 0:
        needs, has = status.get("desiredHealthy", 0), status.get("currentHealthy", 0)
        why = f"needs {needs} healthy pods and has {has} currently"
    else:
        disrupted = {**(status.get("disruptedPods") or {}), name_of(pod): format_time(time.time())}
        left = status["disruptionsAllowed"] - 1
        return {**budget, "status": {**status, "disruptionsAllowed": left, "disruptedPods": disrupted}}
    cause = {"reason": "DisruptionBudget", "message": f"The disruption budget {name_of(budget)} {why}"}
    raise TooManyRequests(
        "Cannot evict pod as it would violate the pod's disruption budget.", {"causes": [cause]}
    )
