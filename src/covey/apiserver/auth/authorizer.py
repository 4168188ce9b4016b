"""Authorizes requests against the stored roles and bindings, like upstream's `RBACAuthorizer`."""

from collections.abc import Sequence
from itertools import chain, islice

from covey.api.errors import Forbidden, forbidden, not_found
from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Resource
from covey.api.selectors import EVERYTHING, Scope
from covey.apiserver.auth.rbac import applies_to, requests_granted, rule_allows
from covey.apiserver.auth.user import AUTHENTICATED, MASTERS, UserInfo
from covey.apiserver.registry.registry import Registry
from covey.apiserver.request_info import RequestInfo

_MAX_REQUESTS_GRANTED = 20_000  # a rule grants the product of its lists
_ACCOUNT_PREFIX = "system:serviceaccount:"


class Authorizer:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def impersonate(self, user: UserInfo, name: str, groups: Sequence[str]) -> UserInfo:
        """The user that the Impersonate headers name. Raises Forbidden unless `user` may impersonate it."""
        namespace, colon, account = name.removeprefix(_ACCOUNT_PREFIX).partition(":")
        if name.startswith(_ACCOUNT_PREFIX) and colon:
            self.authorize(
                user, RequestInfo("impersonate", plural="serviceaccounts", namespace=namespace, name=account)
            )
            if not groups:
                return UserInfo.of_service_account(Key(namespace, account))
        else:
            self.authorize(user, RequestInfo("impersonate", plural="users", name=name))
        for group in groups:
            self.authorize(user, RequestInfo("impersonate", plural="groups", name=group))
        return UserInfo(name, tuple(dict.fromkeys((*groups, AUTHENTICATED))))

    def rules_for(self, user: UserInfo, namespace: str) -> list[Obj]:
        """The rules bound to the user, cluster-wide or in `namespace`."""
        store = self._registry.store
        bindings = store.latest_in(CLUSTER_ROLE_BINDINGS.id, EVERYTHING)
        if namespace:
            bindings += store.latest_in(ROLE_BINDINGS.id, Scope(namespace))
        roles = (self._role_of(binding) for binding in bindings if applies_to(binding, user))
        return [rule for role in roles if role for rule in role.get("rules") or ()]

    def is_allowed(self, user: UserInfo, info: RequestInfo) -> bool:
        return MASTERS in user.groups or any(
            rule_allows(rule, info) for rule in self.rules_for(user, info.namespace)
        )

    def authorize(self, user: UserInfo, info: RequestInfo) -> None:
        """Raise Forbidden, with kube-apiserver's message, unless the request is allowed."""
        if self.is_allowed(user, info):
            return
        if not info.plural:
            raise Forbidden(f'forbidden: User "{user.name}" cannot {info.verb} path "{info.path}"')
        where = f'in the namespace "{info.namespace}"' if info.namespace else "at the cluster scope"
        why = f'cannot {info.verb} resource "{info.resource}" in API group "{info.group}" {where}'
        raise forbidden(
            Resource(info.group, info.version, "", info.plural).id, info.name, f'User "{user.name}" {why}'
        )

    def confirm_no_escalation(self, user: UserInfo, resource: Resource, old: Obj | None, new: Obj) -> None:
        """Refuse a role or binding that grants permissions which the user lacks, unless the user may
        `escalate` or `bind` that role. Upstream's counterpart is `ConfirmNoEscalation`."""
        rbac_fields = ("rules", "aggregationRule", "subjects", "roleRef")
        if old is not None and all(old.get(field) == new.get(field) for field in rbac_fields):
            return
        namespace, role = namespace_of(new), new
        if resource in (ROLES, CLUSTER_ROLES):
            if self.is_allowed(
                user, RequestInfo("escalate", resource.group, "", resource.plural, namespace, name_of(new))
            ):
                return
            if "aggregationRule" in new:
                raise forbidden(
                    resource.id, name_of(new), "must have cluster-admin privileges to use aggregationRule"
                )
        else:
            kind, key = _role_ref(new)
            if self.is_allowed(user, RequestInfo("bind", kind.group, "", kind.plural, namespace, key.name)):
                return
            if (found := self._role_of(new)) is None:
                raise not_found(kind.id, key.name)
            role = found
        if problem := _first_uncovered(role.get("rules") or [], self.rules_for(user, namespace)):
            why = f'user "{user.name}" is attempting to grant RBAC permissions not currently held: {problem}'
            raise forbidden(resource.id, name_of(new), why)

    def _role_of(self, binding: Obj) -> Obj | None:
        return self._registry.find(*_role_ref(binding))


def _role_ref(binding: Obj) -> tuple[Resource, Key]:
    reference = binding["roleRef"]
    if reference.get("kind") == ROLES.kind:
        return ROLES, Key(namespace_of(binding), reference.get("name", ""))
    return CLUSTER_ROLES, Key("", reference.get("name", ""))


def _first_uncovered(granted: list[Obj], held: list[Obj]) -> str | None:
    """Describe the first permission in `granted` that `held` does not cover, if there is one."""
    requests = chain.from_iterable(map(requests_granted, granted))
    for info in islice(requests, _MAX_REQUESTS_GRANTED):
        if not any(rule_allows(rule, info) for rule in held):
            return f'{info.verb} "{info.resource or info.path}"' + (
                f' in "{info.group}"' if info.group else ""
            )
    return f"more than {_MAX_REQUESTS_GRANTED}, too many to check" if next(requests, None) else None
