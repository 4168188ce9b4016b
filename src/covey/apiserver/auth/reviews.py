"""Answers TokenReview, SubjectAccessReview and the other reviews, none of which is stored."""

from typing import Any

from covey.api.errors import BadRequest, FieldError, invalid
from covey.api.objects import Obj
from covey.api.resources import Resource
from covey.apiserver.auth.authorizer import Authorizer
from covey.apiserver.auth.tokens import AUDIENCE, Tokens
from covey.apiserver.auth.user import UserInfo
from covey.apiserver.request_bodies import field_of, strings_of
from covey.apiserver.request_info import RequestInfo

_MAX_AUDIENCES = 64  # each costs a check of the token's signature


def review(
    resource: Resource, body: Any, user: UserInfo, namespace: str, authorizer: Authorizer, tokens: Tokens
) -> Obj:
    spec = field_of(body, "spec", dict)
    match resource.kind:
        case "SelfSubjectReview":
            status: Obj = {"userInfo": user.to_json()}
        case "TokenReview":
            status = _token_review_status(body, tokens)
        case "SelfSubjectRulesReview":
            status = _rules_review_status(body, user, authorizer)
        case "SelfSubjectAccessReview":
            status = {"allowed": authorizer.is_allowed(user, _request_under_review(resource, body))}
        case _:
            subject = UserInfo(field_of(body, "spec.user", str) or "", tuple(strings_of(body, "spec.groups")))
            info = _request_under_review(resource, body)
            if resource.namespaced and info.namespace != namespace:
                raise BadRequest(f"spec.resourceAttributes.namespace must match namespace: {namespace}")
            status = {"allowed": authorizer.is_allowed(subject, info)}
    answer = {"kind": resource.kind, "apiVersion": resource.api_version, "metadata": {}, "status": status}
    return answer if spec is None else {**answer, "spec": spec}


def _token_review_status(body: Any, tokens: Tokens) -> Obj:
    wanted = strings_of(body, "spec.audiences") or [AUDIENCE]
    token = field_of(body, "spec.token", str) or ""
    users = {
        audience: user
        for audience in wanted[:_MAX_AUDIENCES]
        if (user := tokens.authenticate(token, audience))
    }
    if not users:
        return {"user": {}, "error": "invalid bearer token"}
    return {"authenticated": True, "user": next(iter(users.values())).to_json(), "audiences": list(users)}


def _rules_review_status(body: Any, user: UserInfo, authorizer: Authorizer) -> Obj:
    namespace = field_of(body, "spec.namespace", str)
    if not namespace:
        raise BadRequest("spec.namespace: no namespace on request")
    rules = authorizer.rules_for(user, namespace)
    return {
        "resourceRules": [rule for rule in rules if "resources" in rule],
        "nonResourceRules": [rule for rule in rules if "nonResourceURLs" in rule],
        "incomplete": False,
    }


def _request_under_review(resource: Resource, body: Any) -> RequestInfo:
    def text(path: str) -> str:
        return field_of(body, f"spec.{path}", str) or ""

    of_resource = field_of(body, "spec.resourceAttributes", dict) is not None
    if of_resource == (field_of(body, "spec.nonResourceAttributes", dict) is not None):
        detail = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        raise invalid(
            resource.group, resource.kind, "", [FieldError.required("spec.resourceAttributes", detail)]
        )
    if not of_resource:
        return RequestInfo(text("nonResourceAttributes.verb"), path=text("nonResourceAttributes.path"))
    fields = ("verb", "group", "version", "resource", "namespace", "name", "subresource")
    return RequestInfo(*(text(f"resourceAttributes.{field}") for field in fields))
