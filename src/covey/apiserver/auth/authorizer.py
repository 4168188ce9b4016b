"""Who a request comes from, and whether RBAC lets them make it."""

from collections.abc import Sequence
from itertools import chain, islice

from covey.api.errors import Forbidden, Unauthorized, not_found
from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.resources import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Resource
from covey.api.selectors import EVERYTHING, Scope
from covey.apiserver.auth.rbac import allows, applies_to, calls_granted
from covey.apiserver.auth.tokens import AUTHENTICATED, MASTERS, Tokens, User
from covey.apiserver.registry.registry import Registry, forbidden
from covey.apiserver.request_info import Call

_MAX_CALLS_GRANTED = 20_000  # a rule multiplies its lists
_ACCOUNT_PREFIX = "system:serviceaccount:"


class Access:
    def __init__(self, registry: Registry, tokens: Tokens) -> None:
        self._registry = registry
        self._tokens = tokens

    def authenticate(self, authorization: str) -> User:
        scheme, _, token = authorization.partition(" ")
        user = self._tokens.authenticate(token.strip()) if scheme.lower() == "bearer" else None
        if user is None:
            raise Unauthorized("Unauthorized")
        return user

    def impersonate(self, user: User, name: str, groups: Sequence[str]) -> User:
        namespace, colon, account = name.removeprefix(_ACCOUNT_PREFIX).partition(":")
        if name.startswith(_ACCOUNT_PREFIX) and colon:
            self.authorize(
                user, Call("impersonate", plural="serviceaccounts", namespace=namespace, name=account)
            )
            if not groups:
                return User.of_account(Key(namespace, account))
        else:
            self.authorize(user, Call("impersonate", plural="users", name=name))
        for group in groups:
            self.authorize(user, Call("impersonate", plural="groups", name=group))
        return User(name, tuple(dict.fromkeys((*groups, AUTHENTICATED))))

    def rules_of(self, user: User, namespace: str) -> list[Obj]:
        store = self._registry.store
        bindings = store.latest_in(CLUSTER_ROLE_BINDINGS.id, EVERYTHING)
        if namespace:
            bindings += store.latest_in(ROLE_BINDINGS.id, Scope(namespace))
        roles = (self._role_of(binding) for binding in bindings if applies_to(binding, user))
        return [rule for role in roles if role for rule in role.get("rules") or ()]

    def may(self, user: User, call: Call) -> bool:
        return MASTERS in user.groups or any(
            allows(rule, call) for rule in self.rules_of(user, call.namespace)
        )

    def authorize(self, user: User, call: Call) -> None:
        if self.may(user, call):
            return
        if not call.plural:
            raise Forbidden(f'forbidden: User "{user.name}" cannot {call.verb} path "{call.path}"')
        where = f'in the namespace "{call.namespace}"' if call.namespace else "at the cluster scope"
        why = f'cannot {call.verb} resource "{call.resource}" in API group "{call.group}" {where}'
        raise forbidden(
            Resource(call.group, call.version, "", call.plural), call.name, f'User "{user.name}" {why}'
        )

    def refuse_escalation(self, user: User, resource: Resource, old: Obj | None, new: Obj) -> None:
        """Nobody may grant what they do not hold, unless they may `escalate` or `bind` that role."""
        granting = ("rules", "aggregationRule", "subjects", "roleRef")
        if old is not None and all(old.get(field) == new.get(field) for field in granting):
            return
        namespace, role = namespace_of(new), new
        if resource in (ROLES, CLUSTER_ROLES):
            if self.may(user, Call("escalate", resource.group, "", resource.plural, namespace, name_of(new))):
                return
            if "aggregationRule" in new:
                raise forbidden(
                    resource, name_of(new), "must have cluster-admin privileges to use aggregationRule"
                )
        else:
            kind, key = _referenced(new)
            if self.may(user, Call("bind", kind.group, "", kind.plural, namespace, key.name)):
                return
            if (found := self._role_of(new)) is None:
                raise not_found(kind.id, key.name)
            role = found
        if problem := _not_held(role.get("rules") or [], self.rules_of(user, namespace)):
            why = f'user "{user.name}" is attempting to grant RBAC permissions not currently held: {problem}'
            raise forbidden(resource, name_of(new), why)

    def _role_of(self, binding: Obj) -> Obj | None:
        return self._registry.find(*_referenced(binding))


def _referenced(binding: Obj) -> tuple[Resource, Key]:
    reference = binding["roleRef"]
    if reference.get("kind") == ROLES.kind:
        return ROLES, Key(namespace_of(binding), reference.get("name", ""))
    return CLUSTER_ROLES, Key("", reference.get("name", ""))


def _not_held(granted: list[Obj], held: list[Obj]) -> str | None:
    calls = chain.from_iterable(map(calls_granted, granted))
    for call in islice(calls, _MAX_CALLS_GRANTED):
        if not any(allows(rule, call) for rule in held):
            return f'{call.verb} "{call.resource or call.path}"' + (
                f' in "{call.group}"' if call.group else ""
            )
    return f"more than {_MAX_CALLS_GRANTED}, too many to check" if next(calls, None) else None
