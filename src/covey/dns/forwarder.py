"""Asks the host's resolver about names outside the cluster, like CoreDNS's `forward` plugin."""

import functools

from covey.dns import codec
from covey.dns.codec import Name, Query, Rcode, Reply
from covey.dns.upstreams import Upstreams


async def forward(upstreams: Upstreams, query: Query, packet: bytes, *, stream: bool) -> bytes:
    """Returns the resolver's own answer, fetched over the transport that the client chose."""
    response = await upstreams.query(packet, stream=stream)
    if response is None:
        return codec.render(query, Reply(Rcode.SERVFAIL), query.udp_size)
    if not stream and len(response) > query.udp_size:
        header = codec.HEADER.pack(query.id, int.from_bytes(response[2:4]) | 0x200, 1, 0, 0, 0)
        return header + query.question
    return response


@functools.cache
def _import_dnspython() -> None:
    """Imports the module for every type of record too, which dnspython would do on meeting each."""
    import dns.message
    import dns.rdata

    dns.rdata.load_all_types(disable_dynamic_load=False)  # type: ignore[no-untyped-call]


async def follow_cname(upstreams: Upstreams, cnames: Reply, target: Name, type_: int) -> Reply:
    """Appends to `cnames` the records of the outside name that they lead to."""
    # Moving records between messages means undoing name compression in every type of record.
    await upstreams.thread.run(_import_dnspython)
    import dns.exception
    import dns.message

    question = codec.encode_name(target) + type_.to_bytes(2) + codec.INTERNET.to_bytes(2)
    packet = codec.HEADER.pack(0, 0x100, 1, 0, 0, 0) + question
    response = await upstreams.query(packet, stream=False)
    if response and codec.is_truncated(response):
        response = await upstreams.query(packet, stream=True)
    try:
        message = dns.message.from_wire(response or b"")
    except dns.exception.DNSException:
        return Reply(Rcode.SERVFAIL)
    found = [
        codec.record(
            tuple(x.decode("latin-1") for x in rrset.name.labels[:-1]), rrset.rdtype, data.to_wire() or b""
        )
        for rrset in message.answer
        for data in rrset
    ]
    return Reply(message.rcode(), [*cnames.answers, *found], () if found else cnames.authority)
