"""What webhooks and policies need of the API server: objects, other versions of a request, and CEL."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import orjson

from covey.api.crds import conversion_webhook
from covey.api.objects import Key, Obj
from covey.api.resources import NAMESPACES, Resource
from covey.apiserver.admission.attributes import Attributes, admission_request, matched_version
from covey.apiserver.auth.authorizer import Authorizer
from covey.apiserver.auth.user import UserInfo
from covey.apiserver.cel.process import LimitExceeded
from covey.apiserver.registry import webhook_conversion
from covey.apiserver.registry.conversion import to_served_version, to_storage_version
from covey.apiserver.request_info import RequestInfo

if TYPE_CHECKING:
    from covey.apiserver.registry.registry import Registry

#: One check may depend on the answer to another.
_AUTHORIZER_ROUNDS = 5


class AdmissionContext:
    def __init__(self, registry: "Registry") -> None:
        self.registry = registry

    def namespace_of(self, attributes: Attributes) -> Obj | None:
        return self.registry.store.latest(NAMESPACES.id, Key("", attributes.namespace))

    def match(self, attributes: Attributes, criteria: Obj, rules: Sequence[Obj]) -> Resource | None:
        others = self.registry.served_resources.equivalents(attributes.write.resource)
        return matched_version(attributes, criteria, rules, self.namespace_of(attributes), others)

    async def convert(self, obj: Obj | None, source: Resource, target: Resource) -> Obj | None:
        """A subresource's own kind, such as Scale, has one version."""
        if obj is None or obj["apiVersion"] == target.api_version or obj["kind"] != source.kind:
            return obj
        if conversion_webhook(source) is not None:
            return (
                await webhook_conversion.convert(self.registry.outbound, source, [obj], target.api_version)
            )[0]
        return to_served_version(target, to_storage_version(source, obj, None))

    async def request(self, attributes: Attributes, version: Resource) -> Obj:
        source = attributes.write.resource
        obj, old = [await self.convert(each, source, version) for each in (attributes.obj, attributes.old)]
        return admission_request(attributes, version, obj, old)

    async def evaluate(
        self,
        expressions: Sequence[str],
        attributes: Attributes,
        request: Obj,
        variables: Sequence[Obj] = (),
        params: Obj | None = None,
    ) -> list[Obj]:
        """An outcome for each expression, with a `value` or an `error`."""
        write = attributes.write
        checked = {
            "group": write.resource.group,
            "plural": write.resource.plural,
            "subresource": write.subresource,
        }
        data = {
            "object": request["object"],
            "oldObject": request["oldObject"],
            "request": {
                name: value for name, value in request.items() if name not in ("object", "oldObject")
            },
            "params": params,
            "namespaceObject": self.namespace_of(attributes) if write.resource.namespaced else None,
            "authorizer": {
                "requestResource": checked | {"namespace": attributes.namespace, "name": attributes.name}
            },
        }
        answers: dict[str, bool] = {}
        for _ in range(_AUTHORIZER_ROUNDS):
            try:
                result = await self.registry.cel.run(
                    "evaluate", expressions=expressions, variables=variables, data=data, answers=answers
                )
            except LimitExceeded as error:
                return [{"error": str(error)}] * len(expressions)
            if not result["unanswered"]:
                return list(result["outcomes"])
            answers |= {question: self._is_allowed(write.user, question) for question in result["unanswered"]}
        return [{"error": "too many authorization checks depend on one another"}] * len(expressions)

    def _is_allowed(self, user: UserInfo, question: str) -> bool:
        fields = orjson.loads(question)
        user = UserInfo.of_service_account(Key(*fields["account"])) if "account" in fields else user
        info = RequestInfo(**{name: value for name, value in fields.items() if name in RequestInfo._fields})
        return Authorizer(self.registry).is_allowed(user, info)


def conditions_hold(conditions: Sequence[Obj], outcomes: Sequence[Obj]) -> bool | str:
    """False if any match condition is false. Otherwise the first error, or True if none failed."""
    if any(outcome.get("value") is False for outcome in outcomes):
        return False
    errors = (
        failure(condition["expression"], outcome)
        for condition, outcome in zip(conditions, outcomes, strict=True)
        if outcome.get("value") is not True
    )
    return next(errors, True)


def failure(expression: str, outcome: Obj) -> str:
    return f"expression '{expression}' resulted in error: {outcome.get('error', 'it gave no bool')}"
