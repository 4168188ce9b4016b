"""The nftables rules that send a link's packets round by the relay.

A packet is marked with its source address once a Service has chosen its pod. A routing rule sends marked
packets into a spare veth pair, whose far end the relay reads. By then a Service's reply bears the Service's
address, so the far end copies the mark into the frame's source MAC. The relay later sends the frame back
through the pair, and the router passes it on untracked, so that conntrack sees each packet once.
"""

from collections.abc import Mapping, Sequence

from covey.faults.link.planner import LinkFault
from covey.faults.nft_sets import TO_ITSELF, render_chain
from covey.faults.target import Target

NEAR_END, FAR_END = "relay0", "relay1"

#: Written once, after the veth pair is made.
FAR_END_TABLE = f"""table netdev covey_links {{
{render_chain("label", f'filter hook ingress device "{FAR_END}" priority 0', ["@ll,64,32 set meta mark"])}}}
"""


def render(faults: Sequence[LinkFault], sets: Mapping[Target, str]) -> str:
    marks = [
        f"{TO_ITSELF} accept",
        *(
            f"ip saddr @{sets[source]} ip daddr @{sets[destination]} meta mark set @nh,96,32 accept"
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
