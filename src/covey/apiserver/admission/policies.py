"""ValidatingAdmissionPolicies, with their bindings and parameters."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from covey.api.errors import ApiError, forbidden
from covey.api.objects import Key, Obj, dig, name_of
from covey.api.resources import Resource
from covey.api.selectors import Scope, Selector
from covey.apiserver.admission.attributes import Attributes, rule_matches
from covey.apiserver.admission.context import AdmissionContext, conditions_hold, failure

log = logging.getLogger(__name__)

_CODES = {"Unauthorized": 401, "Forbidden": 403, "RequestEntityTooLarge": 413, "Invalid": 422}
_EVERYTHING = {"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}


class Match(NamedTuple):
    policy: Obj
    binding: Obj
    version: Resource


class _Misconfigured(Exception):
    pass


def matching(
    context: AdmissionContext,
    policies: Mapping[str, Obj],
    bindings: Mapping[str, Obj],
    attributes: Attributes,
) -> Iterator[Match]:
    for _, binding in sorted(bindings.items()):
        policy = policies.get(dig(binding, "spec", "policyName"))
        version = policy and _match(
            context, attributes, dig(policy, "spec", "matchConstraints", default={}), []
        )
        narrowed = dig(binding, "spec", "matchResources", default={})
        if policy and isinstance(version, Resource) and _match(context, attributes, narrowed, [_EVERYTHING]):
            yield Match(policy, binding, version)


def _match(
    context: AdmissionContext, attributes: Attributes, criteria: Obj, default: list[Obj]
) -> Resource | None:
    version = context.match(attributes, criteria, criteria.get("resourceRules", default))
    excluded = criteria.get("excludeResourceRules", ())
    return (
        None
        if version is None or any(rule_matches(each, attributes, version) for each in excluded)
        else version
    )


async def validate(context: AdmissionContext, matches: Sequence[Match], attributes: Attributes) -> None:
    denials = []
    for policy, binding, version in matches:
        named = f"ValidatingAdmissionPolicy '{name_of(policy)}' with binding '{name_of(binding)}'"
        actions = binding["spec"].get("validationActions", ())
        try:
            parameters = _parameters(context, policy["spec"], binding["spec"], attributes)
        except _Misconfigured as error:
            if policy["spec"].get("failurePolicy") != "Ignore":
                denials.append((f"{named} denied request: failed to configure binding: {error}", "Invalid"))
            continue
        request = await context.request(attributes, version)
        for params in parameters:
            for message, reason in await _failures(context, policy["spec"], attributes, request, params):
                if "Deny" in actions:
                    denials.append((f"{named} denied request: {message}", reason))
                if "Warn" in actions:
                    attributes.write.warn(f"Validation failed for {named}: {message}")
                if "Audit" in actions:
                    log.warning("audit: validation failed for %s: %s", named, message)
    if denials:
        message, reason = denials[0]
        refusal = forbidden(
            attributes.write.resource.id, attributes.name, message, causes=[{"message": message}]
        )
        raise ApiError.from_status({**refusal.status(), "reason": reason, "code": _CODES.get(reason, 422)})


def _parameters(
    context: AdmissionContext, policy: Obj, binding: Obj, attributes: Attributes
) -> list[Obj | None]:
    kind, reference = policy.get("paramKind"), binding.get("paramRef")
    if not kind or not reference:
        return [None]
    wanted = kind.get("apiVersion"), kind.get("kind")
    resource = next(
        (r for r in context.registry.served_resources.served() if (r.api_version, r.kind) == wanted), None
    )
    if resource is None:
        raise _Misconfigured(
            f"failed to find resource referenced by paramKind: '{wanted[0]}, Kind={wanted[1]}'"
        )
    namespace = reference.get("namespace") or (attributes.namespace if resource.namespaced else "")
    if resource.namespaced != bool(namespace):
        raise _Misconfigured(
            "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
            if resource.namespaced
            else "paramRef.namespace must not be provided for a cluster-scoped `paramKind`"
        )
    found: list[Obj | None]
    if "name" in reference:
        found = [obj] if (obj := context.registry.find(resource, Key(namespace, reference["name"]))) else []
    else:
        scope = Scope(namespace, Selector.from_spec(reference.get("selector", {})))
        found = [*context.registry.store.latest_in(resource.id, scope)]
    if not found and reference.get("parameterNotFoundAction") != "Allow":
        raise _Misconfigured("no params found for policy binding with `Deny` parameterNotFoundAction")
    return found


async def _failures(
    context: AdmissionContext, policy: Obj, attributes: Attributes, request: Obj, params: Obj | None
) -> list[tuple[str, str]]:
    """The message and the reason of each validation that fails."""
    conditions, checks = policy.get("matchConditions", []), policy.get("validations", [])
    expressions = [each["expression"] for each in (*conditions, *checks)]
    expressions += [each.get("messageExpression", "''") for each in checks]
    outcomes = await context.evaluate(expressions, attributes, request, policy.get("variables", ()), params)
    must_pass = policy.get("failurePolicy") != "Ignore"
    if (holds := conditions_hold(conditions, outcomes[: len(conditions)])) is not True:
        return [(holds, "Invalid")] if holds and must_pass else []
    results, failures = outcomes[len(conditions) :], []
    for check, outcome, described in zip(checks, results, results[len(checks) :], strict=False):
        if "error" in outcome and must_pass:
            failures.append((failure(check["expression"], outcome), "Invalid"))
        elif outcome.get("value", True) is not True:
            computed = described.get("value")
            message = computed.strip() if isinstance(computed, str) and "\n" not in computed.strip() else ""
            message = (
                message
                or check.get("message", "").strip()
                or f"failed expression: {check['expression'].strip()}"
            )
            failures.append((message, check.get("reason", "Invalid")))
    return failures
