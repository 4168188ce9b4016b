"""Write covey's table of protobuf field numbers from the Go type data in a kube-apiserver binary.

    python scripts/protobuf_fields.py "$(command -v kube-apiserver)" > src/covey/apiserver/protobuf/fields.txt

The .proto files would not do: they do not say which fields are pointers, or what JSON calls them.
The binary must be a 64-bit little-endian position-independent executable.
"""

import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from covey.api.resources import BUILT_IN
from covey.apiserver.protobuf import message_name
from covey.apiserver.protobuf.well_known_types import WELL_KNOWN_TYPES

REQUEST_KINDS = [
    ("v1", "Binding"),
    ("v1", "DeleteOptions"),
    ("authentication.k8s.io/v1", "SelfSubjectReview"),
    ("authentication.k8s.io/v1", "TokenRequest"),
    ("authentication.k8s.io/v1", "TokenReview"),
    ("authorization.k8s.io/v1", "LocalSubjectAccessReview"),
    ("authorization.k8s.io/v1", "SelfSubjectAccessReview"),
    ("authorization.k8s.io/v1", "SelfSubjectRulesReview"),
    ("authorization.k8s.io/v1", "SubjectAccessReview"),
    ("autoscaling/v1", "HorizontalPodAutoscaler"),
    ("autoscaling/v1", "Scale"),
    ("events.k8s.io/v1", "Event"),
    ("policy/v1", "Eviction"),
]
SCALARS = {1: "bool", 5: "int", 6: "int", 14: "double", 24: "string"}
BYTE, MAP, POINTER, SLICE, STRUCT = 8, 21, 22, 23, 25


class GoTypes:
    """Types are addresses of the runtime's `abi.Type` records."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        headers, size, count, names = struct.unpack_from("<Q10xHHH", data, 40)
        sections = [struct.unpack_from("<I12xQQQ", data, headers + n * size) for n in range(count)]
        self.base, offset, length = next(
            section[1:]
            for section in sections
            if data.startswith(b".data.rel.ro\0", sections[names][2] + section[0])
        )
        self.shift = self.base - offset
        self.structs = {}
        for at in range(self.base, self.base + length - 96, 8):
            if self.kind(at) == STRUCT and self.read(at + 20, "B") & 5 == 5 and self.read(at + 56) == at + 96:
                self.structs[self.name(at)] = at

    def read(self, address: int, form: str = "Q") -> int:
        return int(struct.unpack_from(f"<{form}", self.data, address - self.shift)[0])

    def kind(self, at: int) -> int:
        return self.read(at + 23, "B") & 31

    def text(self, address: int) -> tuple[str, int]:
        """A length-prefixed string, and the address after it."""
        length, address = self.read(address, "B"), address + 1
        if length > 127:
            length, address = length & 127 | self.read(address, "B") << 7, address + 1
        return self.data[address - self.shift : address - self.shift + length].decode(), address + length

    def name(self, at: int) -> str:
        """Of a named struct: `core/v1.Pod`."""
        package = self.text(self.base + self.read(at + 80, "i") + 1)[0]
        short = self.text(self.base + self.read(at + 40, "i") + 1)[0].rpartition(".")[2]
        return f"{re.sub(r'^k8s.io/(api|[^/]+/pkg(/apis)?)/', '', package)}.{short}"

    def fields(self, at: int) -> Iterator[tuple[str, int, dict[str, str]]]:
        for number in range(self.read(at + 64)):
            record = self.read(at + 56) + 24 * number
            name, after = self.text(self.read(record) + 1)
            tag = self.text(after)[0] if self.read(self.read(record), "B") & 2 else ""
            yield name, self.read(record + 8), dict(re.findall(r'(\w+):"([^"]*)"', tag))

    def spell(self, at: int, seen: list[str]) -> str:
        kind = self.kind(at)
        if kind == STRUCT:
            seen.append(self.name(at))
            return seen[-1]
        if kind in SCALARS:
            return SCALARS[kind]
        element = self.read(at + (56 if kind == MAP else 48))
        if kind == MAP:
            return "{}" + self.spell(element, seen).replace("[]string", "strings")
        if kind == SLICE:
            return "bytes" if self.kind(element) == BYTE else "[]" + self.spell(element, seen)
        return self.spell(element, seen)


def describe(types: GoTypes, message: str, seen: list[str]) -> Iterator[str]:
    for go_name, at, tags in types.fields(types.structs[message]):
        if tags.get("protobuf", "-") == "-":
            continue
        name, *options = tags.get("json", go_name).split(",")
        spelled = types.spell(at, seen)
        omitted = "omitempty" in options and types.kind(at) != POINTER
        mark = "?" if omitted and spelled in (*SCALARS.values(), "bytes") else ""
        yield f"{tags['protobuf'].split(',')[1]}:{name}{mark}:{spelled}"


def main() -> None:
    types = GoTypes(Path(sys.argv[1]).read_bytes())
    kinds = [*REQUEST_KINDS, *((resource.api_version, resource.kind) for resource in BUILT_IN)]
    pending, lines = [message_name(*kind) for kind in kinds], {}
    while pending:
        message = pending.pop()
        if message not in lines and message not in WELL_KNOWN_TYPES:
            lines[message] = " ".join((message, *describe(types, message, pending)))
    print("# Kubernetes 1.34, from scripts/protobuf_fields.py. A message, then its number:name:type fields.")
    print("# No name: inlined. `?`: JSON omits a zero. `[]`: repeated. `{}`: a map from strings.")
    print("\n".join(sorted(lines.values())))


if __name__ == "__main__":
    main()
