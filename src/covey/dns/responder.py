"""Turns a query packet into a response packet, and caches it until an object in the zone changes."""

import random
from collections.abc import Coroutine
from typing import Any

from covey.api.objects import Obj
from covey.api.resources import ENDPOINT_SLICES, NAMESPACES, SERVICES
from covey.dns import codec, forwarder
from covey.dns.codec import Name, Query, Rcode, Reply
from covey.dns.upstreams import Upstreams
from covey.dns.zone import Resolution, Zone
from covey.reconcile.informers import SharedInformerFactory

_MAX_CACHE_BYTES = 8 << 20
_BYTES_PER_ENTRY = 200

Pending = Coroutine[Any, Any, bytes]


class Responder:
    def __init__(self, informers: SharedInformerFactory, *, forward: bool, ttl: int = 0) -> None:
        #: UDP responses by query, both without their two bytes of id.
        self.rendered: dict[bytes, bytes] = {}
        self._resolved: dict[tuple[Name, int], Resolution] = {}
        self._cache_bytes = 0
        self._upstreams = Upstreams() if forward else None
        sources = [informers.of(resource) for resource in (NAMESPACES, SERVICES, ENDPOINT_SLICES)]
        self._zone = Zone(*sources, ttl=ttl)
        for source in sources:
            source.on_change(self._clear_cache)

    def respond(self, packet: bytes, *, stream: bool) -> bytes | Pending | None:
        """Returns the response, a coroutine if the host's resolver must be asked, or None to send nothing."""
        if not codec.is_query(packet):
            return None
        if not codec.is_standard(packet):
            return codec.header_only_error(packet, Rcode.NOTIMP)
        try:
            query = codec.parse_query(packet)
        except codec.Malformed:
            return codec.header_only_error(packet, Rcode.FORMERR)
        limit = codec.MAX_MESSAGE if stream else query.udp_size
        if query.edns_version or query.class_ != codec.INTERNET:
            return codec.render(query, Reply(Rcode.BADVERS if query.edns_version else Rcode.REFUSED), limit)
        reply, outside, fixed = self._resolve(query)
        if outside is not None and self._upstreams:
            if reply.answers:
                return _complete_cname(self._upstreams, query, reply, outside, limit)
            return forwarder.forward(self._upstreams, query, packet, stream=stream)
        if outside is not None and reply.answers:
            reply = Reply(Rcode.NOERROR, reply.answers)  # the CNAME is right, whatever it leads to
        if len(reply.answers) > fixed + 1:
            # Most clients take the first address, so vary it, as CoreDNS's `loadbalance` does.
            answers, first = reply.answers, random.randrange(fixed, len(reply.answers))
            rotated = [*answers[:fixed], *answers[first:], *answers[fixed:first]]
            return codec.render(query, reply._replace(answers=rotated), limit)
        response = codec.render(query, reply, limit)
        if not stream:
            self._reserve_cache(len(packet) + len(response))
            self.rendered[packet[2:]] = response[2:]
        return response

    def _resolve(self, query: Query) -> Resolution:
        resolution = self._resolved.get((query.name, query.type))
        if resolution is None:
            resolution = self._zone.resolve(query.name, query.type)
            self._reserve_cache(_BYTES_PER_ENTRY * (2 + len(resolution.reply.answers)))
            self._resolved[query.name, query.type] = resolution
        return resolution

    def _reserve_cache(self, size: int) -> None:
        if self._cache_bytes > _MAX_CACHE_BYTES:
            self._clear_cache(None, None)
        self._cache_bytes += _BYTES_PER_ENTRY + size

    def _clear_cache(self, old: Obj | None, new: Obj | None) -> None:
        """Clears everything, since rendering an answer again is cheaper than tracking what it depends on."""
        self.rendered.clear()
        self._resolved.clear()
        self._cache_bytes = 0


async def _complete_cname(
    upstreams: Upstreams, query: Query, cnames: Reply, target: Name, limit: int
) -> bytes:
    return codec.render(query, await forwarder.follow_cname(upstreams, cnames, target, query.type), limit)
