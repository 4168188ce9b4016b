"""`covey fault partition` and `cluster.faults.partition`."""

from typing import Annotated

from covey.api.errors import CoveyError
from covey.api.objects import name_of, uid_of
from covey.faults.command import Injector, Namespace, Option, Side, fault_kind
from covey.faults.partition.planner import PartitionFault


@fault_kind(PartitionFault, enforcer="covey.faults.partition.enforcer:PartitionEnforcer")
async def partition(
    injector: Injector,
    a: Side,
    b: Side,
    *,
    one_way: Annotated[bool, Option(("--one-way",), "B still reaches A.")] = False,
    namespace: Namespace = None,
) -> str:
    """Drop all traffic between A and B, until healed."""
    first, a_pods = await injector.find_pods(a, namespace)
    second, b_pods = await injector.find_pods(b, namespace)
    if len({uid_of(pod) for pod in (*a_pods, *b_pods)}) == 1:
        raise CoveyError(f"both sides are the one pod {name_of(a_pods[0])}, and a pod always reaches itself")
    return str(await injector.create(PartitionFault.spec(first, second, one_way=one_way)))
