"""Watches ReplicaSets and their pods, and runs the planner."""

from covey.api.resources import PODS, REPLICA_SETS
from covey.controllers.common.owner_controller import OwnerController
from covey.controllers.replicaset.planner import plan_replica_set
from covey.reconcile.context import Context


class ReplicaSetController:
    def __init__(self, context: Context) -> None:
        self._owner_controller = OwnerController(
            context, "replicaset-controller", REPLICA_SETS, PODS, plan_replica_set
        )

    async def run(self) -> None:
        await self._owner_controller.run()
