"""Gives each namespace its default service account and the cluster's root certificate."""

from functools import partial

from covey.api.objects import Key, Obj, name_of, namespace_of
from covey.api.resources import CONFIG_MAPS, NAMESPACES, SERVICE_ACCOUNTS
from covey.controllers.serviceaccount.planner import DEFAULT_ACCOUNT, ROOT_CA, plan_namespace_defaults
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class ServiceAccountController:
    def __init__(self, context: Context, ca_pem: str) -> None:
        self._ca_pem = ca_pem
        self._controller: Controller[str] = Controller(context, "serviceaccount-controller", self._plan)
        self._namespaces = context.informers.of(NAMESPACES)
        self._accounts = context.informers.of(SERVICE_ACCOUNTS)
        self._config_maps = context.informers.of(CONFIG_MAPS)
        self._namespaces.on_change(self._on_namespace)
        self._accounts.on_change(partial(self._on_content, DEFAULT_ACCOUNT))
        self._config_maps.on_change(partial(self._on_content, ROOT_CA))

    async def run(self) -> None:
        await self._controller.run()

    def _on_namespace(self, _old: Obj | None, new: Obj | None) -> None:
        if new is not None:
            self._controller.enqueue(name_of(new))

    def _on_content(self, name: str, old: Obj | None, new: Obj | None) -> None:
        if (obj := new or old) and name_of(obj) == name:
            self._controller.enqueue(namespace_of(obj))

    def _plan(self, name: str) -> Plan:
        namespace = self._namespaces.get(Key("", name))
        if namespace is None:
            return Plan()
        account = self._accounts.get(Key(name, DEFAULT_ACCOUNT))
        return plan_namespace_defaults(
            namespace, account, self._config_maps.get(Key(name, ROOT_CA)), self._ca_pem
        )
