"""`covey fault partition` and `cluster.faults.partition`."""

from typing import Annotated

from covey.faults.command import Duration, Injector, Namespace, Option, Side, fault_kind
from covey.faults.fault import Fault
from covey.faults.partition.planner import PartitionFault
from covey.faults.sides import find_sides


@fault_kind(PartitionFault, enforcer="covey.faults.partition.enforcer:PartitionEnforcer")
async def partition(
    injector: Injector,
    a: Side,
    b: Side,
    *,
    one_way: Annotated[bool, Option(("--one-way",), "B still reaches A.")] = False,
    duration: Duration = None,
    namespace: Namespace = None,
) -> Fault:
    """Drop all traffic between A and B, until healed.

    One side may be @api, @dns or @outside.
    """
    sides = await find_sides(injector, a, b, namespace)
    return await injector.create(PartitionFault.spec(*sides, one_way=one_way), duration)
