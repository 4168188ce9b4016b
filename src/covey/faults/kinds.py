"""The list of the kinds of fault, which drives the agent, `covey fault` and `Cluster.faults`."""

from typing import Any

from covey.faults.clock.command import clock
from covey.faults.command import FaultKind
from covey.faults.disk.command import disk
from covey.faults.kill.command import kill
from covey.faults.link.command import link
from covey.faults.node_down.command import node_down
from covey.faults.partition.command import partition
from covey.faults.pause.command import pause
from covey.faults.power_off.command import power_off
from covey.faults.random.command import random


class FaultKinds:
    """In the order in which they are enforced and shown in help.

    The list is a class so that `Cluster.faults` inherits it, and type checkers see each method's signature.
    """

    partition = partition
    link = link
    pause = pause
    kill = kill
    power_off = power_off
    node_down = node_down
    disk = disk
    clock = clock
    random = random


KINDS: dict[str, FaultKind[Any]] = {
    kind.name: kind for kind in vars(FaultKinds).values() if isinstance(kind, FaultKind)
}
