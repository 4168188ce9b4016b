"""The fields of a node that the scheduler reads, as in upstream's NodeInfo."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

from covey.api.objects import Obj, condition_of, dig, labels_of, name_of
from covey.api.quantities import parse_quantity
from covey.api.taints import Taint, taints_of
from covey.api.well_known import HOST_GPUS, ZONE

#: What a filter plugin yields: a node's name, and why the pod does not fit there.
Rejections = Iterator[tuple[str, str]]


@lru_cache(maxsize=1024)
def milli_value(quantity: str | float) -> int:
    return ceil(parse_quantity(quantity) * 1000)


@dataclass(frozen=True, slots=True)
class NodeInfo:
    name: str
    labels: Mapping[str, str]
    zone: str
    cordoned: bool
    hard_taints: tuple[Taint, ...]
    soft_taints: tuple[Taint, ...]  # PreferNoSchedule
    allocatable: Mapping[str, int]  # in thousandths
    #: If its GPUs are the host's, which all nodes share, what its condition says of them.
    host_gpus: str = ""

    @classmethod
    def of(cls, node: Obj) -> "NodeInfo":
        taints = taints_of(node)
        amounts = dig(node, "status", "capacity", default={}) | dig(node, "status", "allocatable", default={})
        return cls(
            name_of(node),
            labels_of(node),
            labels_of(node).get(ZONE, ""),
            bool(dig(node, "spec", "unschedulable")),
            tuple(taint for taint in taints if taint.effect != "PreferNoSchedule"),
            tuple(taint for taint in taints if taint.effect == "PreferNoSchedule"),
            {name: milli_value(amount) for name, amount in amounts.items()},
            dig(condition_of(node, HOST_GPUS), "message", default=""),
        )


def natural_order(name: str) -> list[str | int]:
    """Sorts node-2 before node-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
