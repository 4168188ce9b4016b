"""Keeps each ReplicaSet's pods."""

from covey.api.resources import PODS, REPLICA_SETS
from covey.controllers.common.owner_controller import Family
from covey.controllers.replicaset.planner import plan_replica_set
from covey.reconcile.context import Context


class ReplicaSetController:
    def __init__(self, context: Context) -> None:
        self._family = Family(context, "replicaset-controller", REPLICA_SETS, PODS, plan_replica_set)

    async def run(self) -> None:
        await self._family.run()
