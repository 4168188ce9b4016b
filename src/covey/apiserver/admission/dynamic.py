"""The admission that objects in the cluster ask for: webhooks, policies, CEL rules and Pod Security.

Each is imported on first use, and a write that none of them matches never yields to the event loop.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from covey.api.objects import Key, Obj, labels_of, name_of
from covey.api.resources import (
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    CRDS,
    FAULTS,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    NODES,
    PODS,
    VALIDATING_WEBHOOKS,
    Resource,
)
from covey.api.well_known import POD_SECURITY
from covey.apiserver.admission.attributes import Attributes
from covey.apiserver.auth.user import CONTROLLERS

if TYPE_CHECKING:
    from covey.apiserver.admission.context import AdmissionContext
    from covey.apiserver.registry.registry import Registry

_CONFIGURATIONS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS)
#: So that a broken policy or webhook can always be removed, and a fault always healed.
_EXEMPT_FROM_POLICIES = {resource.id for resource in (ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, FAULTS)}
_EXEMPT_FROM_WEBHOOKS = _EXEMPT_FROM_POLICIES | {MUTATING_WEBHOOKS.id, VALIDATING_WEBHOOKS.id}
_HAVE_EXPRESSIONS = {
    resource.id for resource in (CRDS, MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, ADMISSION_POLICIES)
}


class DynamicAdmission:
    def __init__(self, registry: "Registry") -> None:
        self._registry = registry
        #: While set, covey's own writes of nodes and of pods' status pass, as no webhook's pod runs yet.
        self.resuming = False
        self._by_name: dict[Resource, dict[str, Obj]] = {resource: {} for resource in _CONFIGURATIONS}
        self._policies, self._bindings = (
            self._by_name[ADMISSION_POLICIES],
            self._by_name[ADMISSION_POLICY_BINDINGS],
        )
        self._mutating: list[Obj] = []
        self._validating: list[Obj] = []
        #: By resource: the version last seen, and whether its schema has rules.
        self._has_rules: dict[Resource, tuple[Obj, bool]] = {}
        for resource in _CONFIGURATIONS:
            registry.store.add_write_handler(resource.id, partial(self._on_configuration, resource))

    @property
    def has_hooks(self) -> bool:
        return bool(self._mutating or self._validating or self._bindings)

    def mutate(
        self,
        attributes: Attributes,
        decode: Callable[[Obj], Obj] = dict,
        readmit: Callable[[Obj], Obj] = dict,
    ) -> Obj:
        """Returns the request's own object unless a webhook has changed it."""
        obj = attributes.obj
        if self._mutating and not self._is_exempt(attributes, _EXEMPT_FROM_WEBHOOKS):
            from covey.apiserver.admission import webhooks

            if webhooks.any_match(self._context, self._mutating, attributes):
                call = partial(webhooks.mutate, self._context, self._mutating, attributes, decode, readmit)
                obj = attributes.write.answer("mutate", attributes.old, call)
        return obj or {}

    def validate(self, attributes: Attributes) -> None:
        write = attributes.write
        if not write.subresource or write.subresource == "ephemeralcontainers":
            self._check_pod_security(attributes)
        if not (self._bindings or self._validating) or self._is_exempt(attributes, _EXEMPT_FROM_POLICIES):
            return
        from covey.apiserver.admission import policies, webhooks

        if matches := list(policies.matching(self._context, self._policies, self._bindings, attributes)):
            write.answer(
                "policies", attributes.old, partial(policies.validate, self._context, matches, attributes)
            )
        if write.resource.id not in _EXEMPT_FROM_WEBHOOKS and webhooks.any_match(
            self._context, self._validating, attributes
        ):
            write.answer(
                "validate",
                attributes.old,
                partial(webhooks.validate, self._context, self._validating, attributes),
            )

    def admit(self, attributes: Attributes) -> Obj:
        """`mutate` and then `validate`, for a request that needs no schema validation between them."""
        obj = self.mutate(attributes)
        self.validate(
            Attributes(
                attributes.write, attributes.operation, obj or None, attributes.old, attributes.options
            )
        )
        return obj

    def check_expressions(self, attributes: Attributes) -> None:
        write, resource = attributes.write, attributes.write.resource
        if resource.definition is None and (resource.id not in _HAVE_EXPRESSIONS or write.subresource):
            return
        from covey.apiserver.admission.expressions import check_expressions, has_rules

        if resource.custom is not None:
            if (known := self._has_rules.get(resource)) is None or known[0] is not resource.custom:
                known = self._has_rules[resource] = (
                    resource.custom,
                    has_rules(resource.custom["schema"]["openAPIV3Schema"]),
                )
            if not known[1]:
                return
        check = partial(check_expressions, self._registry.cel, resource, attributes.obj or {}, attributes.old)
        write.answer("expressions", attributes.old, check)

    @cached_property
    def _context(self) -> "AdmissionContext":
        from covey.apiserver.admission.context import AdmissionContext

        return AdmissionContext(self._registry)

    def _check_pod_security(self, attributes: Attributes) -> None:
        write = attributes.write
        if attributes.obj is None or not (write.resource.namespaced or write.resource is NAMESPACES):
            return
        namespace = (
            attributes.obj
            if write.resource is NAMESPACES
            else self._registry.store.latest(NAMESPACES.id, Key("", write.key.namespace))
        )
        if namespace and any(label.startswith(POD_SECURITY) for label in labels_of(namespace)):
            from covey.apiserver.admission.pod_security import plugin

            plugin.admit(attributes, namespace, self._registry.store)

    def _is_exempt(self, attributes: Attributes, resources: set[str]) -> bool:
        write = attributes.write
        resumes = write.resource is NODES or (write.resource is PODS and write.subresource == "status")
        return write.resource.id in resources or (self.resuming and resumes and write.user is CONTROLLERS)

    def _on_configuration(self, resource: Resource, old: Obj | None, new: Obj | None) -> None:
        objects = self._by_name[resource]
        objects.pop(name_of(old or new or {}), None)
        if new is not None:
            objects[name_of(new)] = new
        self._mutating, self._validating = (
            [hook for _, each in sorted(self._by_name[kind].items()) for hook in each.get("webhooks", ())]
            for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
        )
