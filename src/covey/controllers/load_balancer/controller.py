"""Gives each LoadBalancer Service the cluster's own address."""

from covey.api.objects import Key, Obj, dig, key_of
from covey.api.resources import SERVICES
from covey.api.services import WITH_CLUSTER_IP, wants_load_balancer
from covey.reconcile.actions import Plan, set_status
from covey.reconcile.context import Context
from covey.reconcile.controller import Controller


class LoadBalancerController:
    def __init__(self, context: Context, address: str) -> None:
        self._ingress = [{"ip": address, "ipMode": "Proxy"}]
        self._controller = Controller[Key](context, "load-balancer", self._plan)
        self._services = context.informers.of(SERVICES, WITH_CLUSTER_IP)
        self._services.on_change(self._on_service)

    async def run(self) -> None:
        await self._controller.run()

    def _on_service(self, old: Obj | None, new: Obj | None) -> None:
        if new and (wants_load_balancer(new) or _ingress_of(new)):
            self._controller.enqueue(key_of(new))

    def _plan(self, key: Key) -> Plan:
        service = self._services.get(key)
        if service is None or not (wants_load_balancer(service) or _ingress_of(service) == self._ingress):
            return Plan()
        balancer = {"ingress": self._ingress} if wants_load_balancer(service) else {}
        return Plan(set_status(SERVICES, service, {**service.get("status", {}), "loadBalancer": balancer}))


def _ingress_of(service: Obj) -> list[Obj]:
    return dig(service, "status", "loadBalancer", "ingress", default=[])  # type: ignore[no-any-return]
