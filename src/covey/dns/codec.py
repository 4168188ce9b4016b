"""Parses queries and renders responses. dnspython would take 336 µs a query, and 100 ms to import."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

Name = tuple[str, ...]  # labels in lower case, without the root

HEADER = struct.Struct("!HHHHHH")
MAX_MESSAGE = 65535
_PLAIN_UDP = 512
_OUR_UDP = 4096
_RESPONSE, _OPCODE, _AUTHORITATIVE, _TRUNCATED, _RECURSION_AVAILABLE = 0x8000, 0x7800, 0x400, 0x200, 0x80
_ECHOED = _OPCODE | 0x100 | 0x10  # with "recursion desired" and "checking disabled"
_QUESTION_NAME = b"\xc0\x0c"
_RECORD = struct.Struct("!HHIH")
INTERNET = 1


class Type(IntEnum):
    A = 1
    NS = 2
    CNAME = 5
    SOA = 6
    PTR = 12
    TXT = 16
    AAAA = 28
    SRV = 33
    OPT = 41
    ANY = 255


class Rcode(IntEnum):
    NOERROR = 0
    FORMERR = 1
    SERVFAIL = 2
    NXDOMAIN = 3
    NOTIMP = 4
    REFUSED = 5
    BADVERS = 16


class Malformed(ValueError):
    pass


class Query(NamedTuple):
    id: int
    flags: int
    question: bytes  # as it came, so that the answer keeps its letter case
    name: Name
    type: int
    class_: int
    edns_version: int | None
    udp_size: int


class Reply(NamedTuple):
    """Each section holds rendered records."""

    code: int
    answers: Sequence[bytes] = ()
    authority: Sequence[bytes] = ()
    additional: Sequence[bytes] = ()


def is_query(packet: bytes) -> bool:
    """Only queries are answered, because answering a response could start a loop."""
    return len(packet) >= HEADER.size and not packet[2] & 0x80


def parse_query(packet: bytes) -> Query:
    try:
        return _parse(packet)
    except (IndexError, struct.error):
        raise Malformed("the message ends early") from None


def _parse(packet: bytes) -> Query:
    id_, flags, questions, answers, authority, additional = HEADER.unpack_from(packet)
    if questions != 1:
        raise Malformed("a query has one question")
    labels, at = [], HEADER.size
    while length := packet[at]:
        if length > 63 or at + length > HEADER.size + 253:
            raise Malformed("the name is too long, or compressed")
        labels.append(packet[at + 1 : at + 1 + length].lower().decode("latin-1"))
        at += 1 + length
    type_, class_ = struct.unpack_from("!HH", packet, at + 1)
    at += 5
    question, version, udp_size = packet[HEADER.size : at], None, _PLAIN_UDP
    for _ in range(answers + authority + additional):
        at = _after_name(packet, at)
        kind, size, ttl, length = _RECORD.unpack_from(packet, at)
        at += _RECORD.size + length
        if at > len(packet) or (kind == Type.OPT and version is not None):
            raise Malformed("a record ends early, or OPT is repeated")
        if kind == Type.OPT:  # which reuses the class and TTL fields
            version, udp_size = ttl >> 16 & 0xFF, min(max(size, _PLAIN_UDP), 65000)
    return Query(id_, flags, question, tuple(labels), type_, class_, version, udp_size)


def _after_name(packet: bytes, at: int) -> int:
    while 0 < packet[at] < 64:
        at += 1 + packet[at]
    return at + (2 if packet[at] else 1)


def encode_name(name: Name) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode("latin-1") for label in name) + b"\0"


def is_legal(name: Name) -> bool:
    return all(0 < len(label) < 64 for label in name) and sum(map(len, name)) + len(name) < 255


def record(owner: Name | None, type_: int, data: bytes, ttl: int = 0) -> bytes:
    """Renders a record, by default for the name asked for, and such that no client caches it."""
    name = _QUESTION_NAME if owner is None else encode_name(owner)
    return name + _RECORD.pack(type_, INTERNET, ttl, len(data)) + data


def render(query: Query, reply: Reply, limit: int) -> bytes:
    """Renders as much as fits in `limit` bytes. TC is set only if the answer section is cut short."""
    opt = b""
    if query.edns_version is not None:
        opt = b"\0" + _RECORD.pack(Type.OPT, _OUR_UDP, reply.code >> 4 << 24, 0)
    room = limit - HEADER.size - len(query.question) - len(opt)
    body, counts = [], [0, 0, 0]
    for section, records in enumerate((reply.answers, reply.authority, reply.additional)):
        for rendered in records:
            room -= len(rendered)
            if room < 0:
                break
            body.append(rendered)
            counts[section] += 1
    flags = _RESPONSE | _RECURSION_AVAILABLE | query.flags & _ECHOED | reply.code & 0xF
    flags |= _AUTHORITATIVE if reply.code in (Rcode.NOERROR, Rcode.NXDOMAIN) else 0
    flags |= _TRUNCATED if counts[0] < len(reply.answers) else 0
    header = HEADER.pack(query.id, flags, 1, counts[0], counts[1], counts[2] + bool(opt))
    return b"".join((header, query.question, *body, opt))


def header_only_error(packet: bytes, code: Rcode) -> bytes:
    """Renders an error with no question section, for a query whose question cannot be read."""
    id_, flags = struct.unpack_from("!HH", packet)
    return HEADER.pack(id_, _RESPONSE | flags & _ECHOED | code, 0, 0, 0, 0)


def is_standard(packet: bytes) -> bool:
    return not packet[2] << 8 & _OPCODE


def is_truncated(response: bytes) -> bool:
    return bool(response[2] << 8 & _TRUNCATED)
