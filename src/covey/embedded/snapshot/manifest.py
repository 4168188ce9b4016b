"""A snapshot's format, and the checks that it passes before anything is made from it.

snapshot.json   the format's version, the flags, and every file's name, place, owner and mode
store.db        the object store
files/N         the content of entry N. Names and owners stay in the list, so these files are the user's
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from covey.api.errors import CoveyError
from covey.embedded.settings import Settings

FORMAT = 1
MANIFEST, STORE, FILES = "snapshot.json", "store.db", "files"
#: The trees that a snapshot holds, and the depth at which a volume's own files begin in each.
VOLUME_DEPTH = {"claims": 3, "pods": 5}
_KIND = "covey-snapshot"


class Entry(NamedTuple):
    """Entries are listed top down: each lies in the last directory before it that is one level up."""

    depth: int
    name: str
    kind: str  # directory, file, link (a further name of entry `size`), symlink or fifo
    mode: int
    uid: int
    gid: int
    mtime_ns: int
    size: int
    target: str
    #: Values are in hexadecimal.
    xattrs: dict[str, str]


@dataclass(frozen=True, slots=True)
class Manifest:
    settings: Settings
    store_sha256: str
    entries: Sequence[Entry]

    def encode(self) -> bytes:
        flags = asdict(replace(self.settings, api_port=0, address=""))
        fields = {"settings": flags, "store": self.store_sha256, "entries": self.entries}
        return json.dumps({"kind": _KIND, "format": FORMAT, **fields}).encode()

    @classmethod
    def decode(cls, data: bytes, source: str) -> "Manifest":
        try:
            fields = json.loads(data)
            if not isinstance(fields, dict) or fields.get("kind") != _KIND:
                raise CoveyError(f"{source} is not a snapshot that covey made")
            if fields["format"] > FORMAT:
                raise CoveyError(
                    f"{source} is a snapshot of format {fields['format']}, and this covey reads up to "
                    f"{FORMAT}: upgrade covey"
                )
            settings = Settings.from_json(fields["settings"] | {"api_port": 0, "address": ""})
            manifest = cls(settings, fields["store"], [Entry(*e) for e in fields["entries"]])
            if problem := next(_problems(manifest.entries), None):
                raise ValueError(problem)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise damaged(source, f"{MANIFEST} is cut short or was edited ({error})") from None
        return manifest


def damaged(source: object, problem: str) -> CoveyError:
    return CoveyError(f"the snapshot {source} is damaged: {problem}. Take it again")


def _problems(entries: Sequence[Entry]) -> Iterator[str]:
    """What could put a file, or a pod's mount, outside the cluster's directory."""
    deepest, volume_depth = 0, 0
    for index, entry in enumerate(entries):
        if not all(map(_has_type, entry, (int, str, str, int, int, int, int, int, str, dict))):
            yield f"entry {index} has a field of the wrong type"
        if entry.name in ("", ".", "..") or "/" in entry.name or "\0" in entry.name + entry.target:
            yield f"{entry.name!r} is not a file's name"
        if not 0 <= entry.depth <= deepest or (entry.depth == 0 and entry.name not in VOLUME_DEPTH):
            yield f"{entry.name!r} lies in no volume"
        volume_depth = VOLUME_DEPTH[entry.name] if entry.depth == 0 else volume_depth
        kinds = ("directory", *(("file", "link", "symlink", "fifo") if entry.depth >= volume_depth else ()))
        if entry.kind not in kinds:
            yield f"{entry.name!r} cannot be a {entry.kind}"
        if entry.kind == "link" and not (0 <= entry.size < index and entries[entry.size].kind == "file"):
            yield f"{entry.name!r} is a link to no file"
        for value in entry.xattrs.values():
            bytes.fromhex(value)
        deepest = entry.depth + (entry.kind == "directory")


def _has_type(value: Any, kind: type) -> bool:
    return type(value) is kind
