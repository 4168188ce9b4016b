"""`covey fault link` and `cluster.faults.link`."""

from typing import Annotated

from covey.api.errors import CoveyError
from covey.faults.command import Duration, Injector, Namespace, Option, Side, fault_kind
from covey.faults.fault import Fault
from covey.faults.link.planner import LinkFault, read_shape
from covey.faults.link.shaper import Shape
from covey.faults.sides import find_sides


@fault_kind(LinkFault, enforcer="covey.faults.link.enforcer:LinkEnforcer")
async def link(
    injector: Injector,
    a: Side,
    b: Side,
    *,
    delay: Annotated[
        float | str | None, Option(("--delay",), "Hold each packet this long: 50ms.", "TIME")
    ] = None,
    jitter: Annotated[
        float | str | None, Option(("--jitter",), "Vary the delay by up to this.", "TIME")
    ] = None,
    loss: Annotated[
        float | str | None, Option(("--loss",), "Drop this share of packets: 2%.", "SHARE")
    ] = None,
    rate: Annotated[float | str | None, Option(("--rate",), "Carry at most this: 10mbit.", "RATE")] = None,
    one_way: Annotated[bool, Option(("--one-way",), "Only packets from A to B.")] = False,
    duration: Duration = None,
    namespace: Namespace = None,
) -> Fault:
    """Make the link between A and B slow or lossy, until healed.

    It applies in each direction, so --delay 50ms adds 100 ms to a round trip. One side may be @api, @dns or
    @outside.
    """
    given = {"delay": delay, "jitter": jitter, "loss": loss, "rate": rate}
    shape = read_shape({name: value for name, value in given.items() if value is not None})
    if shape == Shape():
        raise CoveyError("a link needs a delay, jitter, loss or rate, or it would change nothing")
    sides = await find_sides(injector, a, b, namespace)
    return await injector.create(LinkFault.shaped_spec(sides, shape, one_way=one_way), duration)
