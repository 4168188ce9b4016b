"""Partitions as nftables rules."""

from collections.abc import Mapping, Sequence

from covey.faults.link.nft_script import NEAR_END
from covey.faults.nft_sets import TO_ITSELF, render_chain
from covey.faults.partition.planner import PartitionFault
from covey.faults.target import Target


def render(faults: Sequence[PartitionFault], sets: Mapping[Target, str]) -> str:
    """A TCP connection counts as going from its client.

    Both hooks see a packet after a Service has chosen its pod. The API and DNS answer through `output`.
    """
    cuts = [(sets[source], sets[destination]) for fault in faults for source, destination in fault.directions]
    reply = "meta l4proto tcp ct direction reply"
    rules = [
        f"{TO_ITSELF} accept",
        f'iifname "{NEAR_END}" accept',  # it passed these rules before a link held it
        *(f"{reply} ip daddr @{source} ip saddr @{destination} drop" for source, destination in cuts),
        f"{reply} accept",
        *(f"ip saddr @{source} ip daddr @{destination} drop" for source, destination in cuts),
    ]
    return "".join(
        render_chain(f"cut_{hook}", f"filter hook {hook} priority -85", rules)
        for hook in ("prerouting", "output")
    )
