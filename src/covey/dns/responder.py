"""Turns a query packet into a response packet, and remembers the bytes until the API changes."""

import random
from collections.abc import Coroutine
from typing import Any

from covey.api.objects import Obj
from covey.api.resources import ENDPOINT_SLICES, NAMESPACES, SERVICES
from covey.dns import codec, forwarder
from covey.dns.codec import Code, Name, Query, Reply
from covey.dns.zone import Resolution, Zone
from covey.reconcile.informers import Informers

_REMEMBERED_BYTES = 8 << 20
_BYTES_PER_ENTRY = 200

Pending = Coroutine[Any, Any, bytes]


class Responder:
    def __init__(self, informers: Informers, *, forward: bool) -> None:
        #: UDP responses by query, both without their two bytes of id.
        self.rendered: dict[bytes, bytes] = {}
        self._resolved: dict[tuple[Name, int], Resolution] = {}
        self._remembered_bytes = 0
        self._forward = forward
        sources = [informers.of(resource) for resource in (NAMESPACES, SERVICES, ENDPOINT_SLICES)]
        self._zone = Zone(*sources)
        for source in sources:
            source.on_change(self._forget)

    def respond(self, packet: bytes, *, stream: bool) -> bytes | Pending | None:
        """None is silence. An answer is pending only where the host's resolver must be asked."""
        if not codec.is_query(packet):
            return None
        if not codec.is_standard(packet):
            return codec.bare_error(packet, Code.NOTIMP)
        try:
            query = codec.parse_query(packet)
        except codec.Malformed:
            return codec.bare_error(packet, Code.FORMERR)
        limit = codec.MAX_MESSAGE if stream else query.udp_size
        if query.edns_version or query.class_ != codec.INTERNET:
            return codec.render(query, Reply(Code.BADVERS if query.edns_version else Code.REFUSED), limit)
        reply, outside, fixed = self._resolve(query)
        if outside is not None and self._forward:
            if reply.answers:
                return _complete_alias(query, reply, outside, limit)
            return forwarder.relay(query, packet, stream=stream)
        if outside is not None and reply.answers:
            reply = Reply(Code.NOERROR, reply.answers)  # the alias is right, whatever it leads to
        if len(reply.answers) > fixed + 1:
            # Most clients take the first address, so vary it, as CoreDNS's `loadbalance` does.
            answers, first = reply.answers, random.randrange(fixed, len(reply.answers))
            rotated = [*answers[:fixed], *answers[first:], *answers[fixed:first]]
            return codec.render(query, reply._replace(answers=rotated), limit)
        response = codec.render(query, reply, limit)
        if not stream:
            self._make_room(len(packet) + len(response))
            self.rendered[packet[2:]] = response[2:]
        return response

    def _resolve(self, query: Query) -> Resolution:
        resolution = self._resolved.get((query.name, query.type))
        if resolution is None:
            resolution = self._zone.resolve(query.name, query.type)
            self._make_room(_BYTES_PER_ENTRY * (2 + len(resolution.reply.answers)))
            self._resolved[query.name, query.type] = resolution
        return resolution

    def _make_room(self, size: int) -> None:
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._forget(None, None)
        self._remembered_bytes += _BYTES_PER_ENTRY + size

    def _forget(self, old: Obj | None, new: Obj | None) -> None:
        """All of it: rendering an answer again is cheaper than tracking what it depends on."""
        self.rendered.clear()
        self._resolved.clear()
        self._remembered_bytes = 0


async def _complete_alias(query: Query, aliases: Reply, target: Name, limit: int) -> bytes:
    return codec.render(query, await forwarder.follow_alias(aliases, target, query.type), limit)
