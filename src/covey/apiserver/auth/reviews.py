"""The review resources: questions about identity and access, answered and never stored."""

from typing import Any

from covey.api.errors import BadRequest, FieldError, invalid
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.auth.authorizer import Access
from covey.apiserver.auth.tokens import AUDIENCE, Tokens, User
from covey.apiserver.request_bodies import field_of, strings_of
from covey.apiserver.request_info import Call

REVIEWS = {
    (group, "v1", f"{kind.lower()}s"): Resource(
        group, "v1", kind, f"{kind.lower()}s", kind.startswith("Local")
    )
    for group, kinds in {
        "authentication.k8s.io": "SelfSubjectReview TokenReview",
        "authorization.k8s.io": "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview "
        "LocalSubjectAccessReview",
    }.items()
    for kind in kinds.split()
}


def review(resource: Resource, body: Any, user: User, namespace: str, access: Access, tokens: Tokens) -> Obj:
    spec = field_of(body, "spec", dict)
    match resource.kind:
        case "SelfSubjectReview":
            status: Obj = {"userInfo": user.info()}
        case "TokenReview":
            status = _token_status(body, tokens)
        case "SelfSubjectRulesReview":
            status = _rules_status(body, user, access)
        case "SelfSubjectAccessReview":
            status = {"allowed": access.may(user, _asked(resource, body))}
        case _:
            subject = User(field_of(body, "spec.user", str) or "", tuple(strings_of(body, "spec.groups")))
            call = _asked(resource, body)
            if resource.namespaced and call.namespace != namespace:
                raise BadRequest(f"spec.resourceAttributes.namespace must match namespace: {namespace}")
            status = {"allowed": access.may(subject, call)}
    answer = {"kind": resource.kind, "apiVersion": resource.api_version, "metadata": {}, "status": status}
    return answer if spec is None else {**answer, "spec": spec}


def _token_status(body: Any, tokens: Tokens) -> Obj:
    wanted = strings_of(body, "spec.audiences") or [AUDIENCE]
    token = field_of(body, "spec.token", str) or ""
    users = {audience: user for audience in wanted[:64] if (user := tokens.authenticate(token, audience))}
    if not users:
        return {"user": {}, "error": "invalid bearer token"}
    return {"authenticated": True, "user": next(iter(users.values())).info(), "audiences": list(users)}


def _rules_status(body: Any, user: User, access: Access) -> Obj:
    namespace = field_of(body, "spec.namespace", str)
    if not namespace:
        raise BadRequest("spec.namespace: no namespace on request")
    rules = access.rules_of(user, namespace)
    return {
        "resourceRules": [rule for rule in rules if "resources" in rule],
        "nonResourceRules": [rule for rule in rules if "nonResourceURLs" in rule],
        "incomplete": False,
    }


def _asked(resource: Resource, body: Any) -> Call:
    def text(path: str) -> str:
        return field_of(body, f"spec.{path}", str) or ""

    of_resource = field_of(body, "spec.resourceAttributes", dict) is not None
    if of_resource == (field_of(body, "spec.nonResourceAttributes", dict) is not None):
        detail = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        raise invalid(
            resource.group, resource.kind, "", [FieldError.required("spec.resourceAttributes", detail)]
        )
    if not of_resource:
        return Call(text("nonResourceAttributes.verb"), path=text("nonResourceAttributes.path"))
    fields = ("verb", "group", "version", "resource", "namespace", "name", "subresource")
    return Call(*(text(f"resourceAttributes.{field}") for field in fields))
