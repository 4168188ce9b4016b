"""The nftables rules that send a link's packets round by the relay.

A packet is marked once a Service has chosen its pod. Routing rules send marked packets into a spare veth
pair, whose far end the relay reads. The relay later sends the frame back through the pair, and the router
passes it on untracked, so that conntrack sees each packet once.
"""

from collections.abc import Mapping, Sequence

from covey.faults.link.planner import LinkFault
from covey.faults.nft_sets import TO_ITSELF, render_chain
from covey.faults.target import Target
from covey.linux.net.detour import MARK

NEAR_END, FAR_END = "relay0", "relay1"


def render(faults: Sequence[LinkFault], sets: Mapping[Target, str]) -> str:
    marks = [
        f"{TO_ITSELF} accept",
        *(
            f"ip saddr @{sets[source]} ip daddr @{sets[destination]} meta mark set {MARK} accept"
            for fault in faults
            for source, destination in fault.directions
        ),
    ]
    returned = f'iifname "{NEAR_END}"'
    return (
        render_chain("returned", "filter hook prerouting priority -300", [f"{returned} notrack"])
        + render_chain("from_pods", "filter hook prerouting priority -75", [f"{returned} accept", *marks])
        + render_chain("from_router", "route hook output priority -75", marks)
    )
