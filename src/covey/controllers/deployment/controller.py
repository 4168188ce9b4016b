"""Watches Deployments, their ReplicaSets and their pods, and runs the planner."""

from covey.api.objects import Key, Obj, controller_of, key_of, namespace_of, uid_of
from covey.api.pods import is_finished
from covey.api.resources import DEPLOYMENTS, PODS, REPLICA_SETS
from covey.controllers.common.owner_controller import OwnerController
from covey.controllers.deployment.planner import plan_deployment
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context
from covey.reconcile.informers import by_owner_uid


class DeploymentController:
    def __init__(self, context: Context) -> None:
        self._owner_controller = OwnerController(
            context, "deployment-controller", DEPLOYMENTS, REPLICA_SETS, self._plan
        )
        self._sets = self._owner_controller.children
        self._pods = context.informers.of(PODS)
        self._pods.on_change(self._on_pod)

    async def run(self) -> None:
        await self._owner_controller.run()

    def _on_pod(self, old: Obj | None, new: Obj | None) -> None:
        """Recreate waits for terminating pods, which no ReplicaSet's status counts."""
        if old is None or (new and not is_finished(new) and controller_of(new) == controller_of(old)):
            return
        parent = controller_of(old)
        replica_set = self._sets.get(Key(namespace_of(old), parent["name"])) if parent else None
        if replica_set and (grandparent := controller_of(replica_set)):
            self._owner_controller.enqueue(Key(namespace_of(old), grandparent["name"]))

    def _plan(self, deployment: Obj, sets: list[Obj], now: float) -> Plan:
        return plan_deployment(deployment, sets, now, has_pods=self._has_pods, name_in_use=self._name_in_use)

    def _has_pods(self, replica_set: Obj) -> bool:
        return not all(map(is_finished, self._pods.find(by_owner_uid, uid_of(replica_set))))

    def _name_in_use(self, replica_set: Obj) -> bool:
        return self._sets.get(key_of(replica_set)) is not None
