"""The image cache that all of a user's clusters share.

    images/v1/blobs/    configurations and compressed layers, named by digest
              layers/   unpacked layers, named by chain and by the id map that owns their files
              names/    one record for each image name
              leases/   for each process: what it uses, and its unfinished work

It is the counterpart of containerd's content store, image store and leases. Every file is written inside a
lease, verified, synced and then renamed into place, so the cache never holds a partial file. A process pins a
blob or layer before it looks for it, and pruning keeps whatever a running process has pinned.
"""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import orjson

from covey.images.errors import BadImage
from covey.images.manifests import (
    Descriptor,
    ImageConfig,
    Manifest,
    digest_of,
    parse_config,
    parse_descriptor,
    parsing,
)
from covey.images.reference import Reference
from covey.linux.files import sync_directory
from covey.linux.namespaces import remove_tree

FORMAT = "v1"


@dataclass(frozen=True, slots=True)
class ImageRecord:
    """Maps an image's name to its manifest, like an entry in containerd's image store."""

    name: str
    #: The digest of the index or manifest. It is empty for a `docker save` archive, which has neither.
    digest: str
    manifest: Manifest
    #: True if it was loaded from an archive, and so cannot be pulled again.
    loaded: bool
    stored_at: float

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.manifest.blobs)


def blob_name(digest: str) -> str:
    return digest.replace(":", "-")


def layer_name(chain_id: str) -> str:
    """Returns a layer's directory name. It is short because an overlay's options must fit in a page."""
    return chain_id.partition(":")[2][:32]


class ImageCache:
    def __init__(self, directory: Path) -> None:
        self.root = directory.absolute() / "images" / FORMAT
        self.blobs, self.layers = self.root / "blobs", self.root / "layers"
        self.names, self.leases = self.root / "names", self.root / "leases"

    def blob(self, blob: Descriptor) -> Path:
        return self.blobs / blob_name(blob.digest)

    def has(self, blob: Descriptor) -> bool:
        try:
            return self.blob(blob).stat().st_size == blob.size
        except FileNotFoundError:
            return False

    def config(self, manifest: Manifest) -> ImageConfig:
        data = self.blob(manifest.config).read_bytes()
        if digest_of(data, manifest.config.digest) != manifest.config.digest:
            self.blob(manifest.config).unlink(missing_ok=True)
            raise BadImage("the cached configuration was damaged, and has been dropped")
        return parse_config(data, manifest)

    def record_path(self, name: str) -> Path:
        return self.names / blob_name(digest_of(name.encode()))

    def find(self, reference: Reference) -> ImageRecord | None:
        if (record := _read_record(self.record_path(str(reference)))) or not reference.by_digest:
            return record
        tagged = (record for record in self.records() if record.name.startswith(f"{reference.repository}:"))
        return next((record for record in tagged if record.digest == reference.version), None)

    def records(self) -> list[ImageRecord]:
        return sorted(filter(None, map(_read_record, self.names.glob("*"))), key=lambda record: record.name)

    @contextmanager
    def locked(self, *, exclusive: bool = False) -> Iterator[None]:
        """Briefly locks the cache: exclusively to prune or create a lease, shared to pin or save a record."""
        self.root.parent.mkdir(parents=True, exist_ok=True)
        self.root.mkdir(mode=0o700, exist_ok=True)  # layers hold set-id programs, and images may be private
        for directory in (self.blobs, self.layers, self.names, self.leases):
            directory.mkdir(exist_ok=True)
        with open(self.root / "lock", "a+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            yield

    def pins(self, lease: Path) -> set[str] | None:
        """Returns the names that a lease has pinned, or None if its process has ended."""
        with suppress(FileNotFoundError, NotADirectoryError), open(lease / "pins", "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return set(file.read().decode().split())
        return None

    def abandoned_leases(self) -> list[Path]:
        """Call this under the exclusive lock, or a lease that is being created would look abandoned."""
        return [lease for lease in self.leases.iterdir() if self.pins(lease) is None]

    def pinned(self) -> set[str]:
        return {name for lease in self.leases.glob("*") for name in self.pins(lease) or ()}


class Lease:
    """Protects what one process uses from pruning, like a containerd lease.

    It is a file lock, so the kernel releases it however the process ends.
    """

    def __init__(self, cache: ImageCache) -> None:
        self.cache = cache
        self._pinned: set[str] = set()
        with cache.locked(exclusive=True):
            abandoned = cache.abandoned_leases()
            self.directory = Path(tempfile.mkdtemp(dir=cache.leases, prefix=""))
            self._pins = open(self.directory / "pins", "ab", buffering=0)  # noqa: SIM115 (held until `close`)
            fcntl.flock(self._pins, fcntl.LOCK_EX)
        for path in abandoned:
            remove_tree(path)

    def close(self) -> None:
        try:
            remove_tree(self.directory)
        finally:
            self._pins.close()

    def pin(self, names: Iterable[str]) -> None:
        if new := set(names) - self._pinned:
            with self.cache.locked():
                self._pins.writelines(f"\n{name}\n".encode() for name in new)
            self._pinned |= new

    def pin_blobs(self, manifest: Manifest) -> None:
        self.pin(blob_name(blob.digest) for blob in manifest.blobs)

    def temp_path(self) -> Path:
        return self.directory / secrets.token_hex(8)

    @contextmanager
    def temp_file(self) -> Iterator[BinaryIO]:
        """Opens a file that is removed afterwards, unless the caller has renamed it into the cache."""
        path = self.temp_path()
        try:
            with open(path, "w+b") as file:
                yield file
        finally:
            path.unlink(missing_ok=True)

    def save(self, record: ImageRecord) -> None:
        manifest = record.manifest
        fields = {"name": record.name, "digest": record.digest, "loaded": record.loaded}
        blobs = {"config": manifest.config._asdict(), "layers": [blob._asdict() for blob in manifest.layers]}
        with self.temp_file() as file:
            file.write(orjson.dumps({**fields, **blobs, "storedAt": record.stored_at}))
            fsync_file(file)
            sync_directory(self.cache.blobs)
            with self.cache.locked():
                os.replace(file.name, self.cache.record_path(record.name))
            sync_directory(self.cache.names)


def fsync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _read_record(path: Path) -> ImageRecord | None:
    try:
        with parsing("the record"):
            fields = orjson.loads(path.read_bytes())
            manifest = Manifest(
                parse_descriptor(fields["config"]), tuple(map(parse_descriptor, fields["layers"]))
            )
            return ImageRecord(
                fields["name"], fields["digest"], manifest, fields["loaded"], fields["storedAt"]
            )
    except (FileNotFoundError, BadImage):
        return None
