"""Writes nftables rules with the `nft` program, and map elements straight over netlink.

`nft` first reads every chain, which takes 25 ms with 10,000 of them, against 0.1 ms for netlink.
"""

import os
import shutil
import socket
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from covey.api.errors import CoveyError
from covey.linux.net import nfnetlink
from covey.linux.net.network_thread import NetworkThread
from covey.linux.net.nfnetlink import CREATE, NESTED, attribute, attributes, message

#: An element's value: data, empty bytes in a set, or the name of a chain to jump to.
Value = bytes | str
#: A map, a key, and its value before and after.
Change = tuple[str, bytes, Value | None, Value | None]

_SUBSYSTEM = 10
_BATCH_BEGIN, _BATCH_END = 16, 17
_GET_RULE, _ADD, _GET, _DELETE = (_SUBSYSTEM << 8 | number for number in (7, 12, 13, 14))
_TABLE, _SET, _ELEMENTS = 1, 2, 3
_RULE_CHAIN = 2
_ELEMENT, _KEY, _DATA, _VALUE, _VERDICT, _CODE, _CHAIN = 1, 1, 2, 1, 2, 1, 2
_JUMP = struct.pack("!i", -3)
_SEND_BUFFER_FORCE = 32
_PER_MESSAGE = 500  # an attribute holds at most 64 KiB
_PER_ROOTLESS_BATCH = 800  # without root, a batch holds at most 208 KiB


class NftError(CoveyError):
    pass


async def run_nft(thread: NetworkThread, script: str) -> None:
    """Runs a script as one transaction, so that all of it applies or none."""
    program = await thread.call(
        shutil.which, "nft", os.X_OK, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
    )
    if program is None:
        raise NftError("nft is not installed; install the nftables package")
    result = await thread.run([program, "-f", "-"], script.encode())
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise NftError(f"nft failed with status {result.returncode}: {reason}")


class NftMaps:
    """The maps and sets of one `ip` table, in the network namespace of the thread that made this."""

    def __init__(self, table: str) -> None:
        self._table = attribute(_TABLE, table.encode() + b"\0")
        self._socket = nfnetlink.open_socket()
        self._per_batch = 1 << 30
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, _SEND_BUFFER_FORCE, 1 << 29)
        except PermissionError:
            self._per_batch = _PER_ROOTLESS_BATCH

    def close(self) -> None:
        self._socket.close()

    def apply(self, empty: Iterable[str], changes: Sequence[Change]) -> None:
        """Empties and changes maps in one transaction. Without root, a large update takes several."""
        messages = [message(_DELETE, 0, self._map_attributes(name)) for name in empty]
        for start in range(0, max(len(changes), bool(messages)), self._per_batch):
            removed: dict[str, list[bytes]] = {}
            added: dict[str, list[bytes]] = {}
            for name, key, old, new in changes[start : start + self._per_batch]:
                if old is not None:
                    removed.setdefault(name, []).append(_element(key, b""))
                if new is not None:
                    added.setdefault(name, []).append(_element(key, new))
            self._commit([*messages, *self._messages(_DELETE, removed), *self._messages(_ADD, added)])
            messages = []

    def discard(self, name: str, keys: Iterable[bytes]) -> None:
        """Deletes each key in a transaction of its own, since any of them may have expired meanwhile."""
        for key in keys:
            with suppress(FileNotFoundError):
                self.apply((), [(name, key, b"", None)])

    def rules_by_chain(self) -> Counter[str]:
        rules = nfnetlink.dump(self._socket, _GET_RULE, self._table)
        return Counter(dict(attributes(rule))[_RULE_CHAIN].rstrip(b"\0").decode() for rule in rules)

    def size(self, name: str) -> int:
        return sum(1 for _ in self._elements(name))

    def element_keys(self, name: str) -> list[bytes]:
        return [dict(attributes(dict(attributes(element))[_KEY]))[_VALUE] for element in self._elements(name)]

    def items(self, name: str) -> Iterator[tuple[bytes, bytes]]:
        """Yields the keys and values of a map that holds data, not verdicts."""
        for element in self._elements(name):
            fields = dict(attributes(element))
            yield dict(attributes(fields[_KEY]))[_VALUE], dict(attributes(fields[_DATA]))[_VALUE]

    def _elements(self, name: str) -> Iterator[bytes]:
        for reply in nfnetlink.dump(self._socket, _GET, self._map_attributes(name)):
            for _, element in attributes(dict(attributes(reply)).get(_ELEMENTS, b"")):
                yield element

    def _map_attributes(self, name: str) -> bytes:
        return self._table + attribute(_SET, name.encode() + b"\0")

    def _messages(self, kind: int, by_map: dict[str, list[bytes]]) -> Iterator[bytes]:
        for name, elements in by_map.items():
            for start in range(0, len(elements), _PER_MESSAGE):
                listed = attribute(_ELEMENTS | NESTED, b"".join(elements[start : start + _PER_MESSAGE]))
                yield message(kind, CREATE if kind == _ADD else 0, self._map_attributes(name) + listed)

    def _commit(self, messages: list[bytes]) -> None:
        begin, end = (message(kind, 0, subsystem=_SUBSYSTEM) for kind in (_BATCH_BEGIN, _BATCH_END))
        nfnetlink.send(self._socket, b"".join((begin, *messages, end)))


def _element(key: bytes, value: Value) -> bytes:
    body = attribute(_KEY | NESTED, attribute(_VALUE, key))
    if isinstance(value, str):
        verdict = attribute(_CODE, _JUMP) + attribute(_CHAIN, value.encode() + b"\0")
        body += attribute(_DATA | NESTED, attribute(_VERDICT | NESTED, verdict))
    elif value:
        body += attribute(_DATA | NESTED, attribute(_VALUE, value))
    return attribute(_ELEMENT | NESTED, body)
