"""Parses and validates image indexes, manifests and configurations, in OCI's formats and Docker's."""

import hashlib
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from covey.api.objects import Obj
from covey.images.errors import BadImage, sanitize
from covey.images.reference import DIGEST

MAX_DOCUMENT_BYTES = 4 * 1024 * 1024
MAX_INDEX_DEPTH = 4
MAX_LAYERS = 500  # overlayfs stacks no more
_INDEX_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
MANIFEST_TYPES = (
    *_INDEX_TYPES,
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_CONFIG_TYPES = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
    "application/octet-stream",  # from early versions of Docker
)
#: By `uname -m`: the platforms to run, best first. Those that need a recent CPU come last.
_PLATFORMS = {
    "x86_64": ("amd64", "amd64/v1", "amd64/v2", "386", "amd64/v3", "amd64/v4"),
    "aarch64": ("arm64", "arm64/v8"),
    "armv7l": ("arm/v7", "arm", "arm/v6", "arm/v5"),
    "i686": ("386",),
    "loongarch64": ("loong64",),
}


class Descriptor(NamedTuple):
    """Identifies a blob, like an OCI content descriptor without its media type."""

    digest: str
    size: int


@dataclass(frozen=True, slots=True)
class Manifest:
    config: Descriptor
    layers: tuple[Descriptor, ...]

    @property
    def blobs(self) -> tuple[Descriptor, ...]:
        return tuple(dict.fromkeys((self.config, *self.layers)))


@dataclass(frozen=True, slots=True)
class ImageConfig:
    #: The digests of the layers once decompressed.
    diff_ids: tuple[str, ...]
    entrypoint: tuple[str, ...]
    cmd: tuple[str, ...]
    env: tuple[str, ...]
    user: str
    working_dir: str
    stop_signal: str
    volumes: tuple[str, ...]


class Digester:
    """Hashes with the algorithm of the digest that is expected."""

    def __init__(self, like: str = "sha256:") -> None:
        self._hash = hashlib.new(like.partition(":")[0])
        self.size = 0

    def update(self, data: bytes) -> None:
        self._hash.update(data)
        self.size += len(data)

    @property
    def digest(self) -> str:
        return f"{self._hash.name}:{self._hash.hexdigest()}"

    def verify(self, expected: str, what: str) -> None:
        if self.digest != expected:
            raise BadImage(f"wrong digest: {what} should be {expected}, but is {self.digest}")


def digest_of(data: bytes, like: str = "sha256:") -> str:
    digester = Digester(like)
    digester.update(data)
    return digester.digest


def chain_ids(diff_ids: Sequence[str]) -> list[str]:
    """Returns each layer's OCI ChainID, a digest of that layer and all those below it."""
    chain = list(diff_ids[:1])
    for diff_id in diff_ids[1:]:
        chain.append(digest_of(f"{chain[-1]} {diff_id}".encode()))
    return chain


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turns the exceptions from reading a malformed document into a BadImage that names the document."""
    try:
        yield
    except KeyError as error:
        raise BadImage(f"{what} lacks {sanitize(error)}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise BadImage(f"{what} is malformed: {sanitize(error)}") from None


def parse_manifest(data: bytes, machine: str = platform.machine()) -> Manifest | Descriptor:
    """Returns an image's manifest or, for an index, the descriptor of the entry for this platform."""
    with parsing("the manifest"):
        document = orjson.loads(data)
        if document["schemaVersion"] != 2:
            raise BadImage("the manifest is not of schema 2: push the image again with a current tool")
        if "manifests" in document:
            if "layers" in document:
                raise BadImage("the manifest is both an index and an image")
            return _select_platform(document["manifests"], _PLATFORMS.get(machine, (machine,)))
        if (kind := document["config"]["mediaType"]) not in _CONFIG_TYPES:
            raise BadImage(f"it is not a container image, but {sanitize(kind)}")
        for layer in document["layers"]:
            if "tar" not in layer["mediaType"] or "encrypted" in layer["mediaType"]:
                raise BadImage(f"layers of type {sanitize(layer['mediaType'])} are not supported")
        config = parse_descriptor(document["config"])
        if config.size > MAX_DOCUMENT_BYTES:
            raise BadImage(f"the image's configuration is larger than {MAX_DOCUMENT_BYTES} bytes")
        return Manifest(config, tuple(map(parse_descriptor, document["layers"])))


def parse_descriptor(descriptor: Obj) -> Descriptor:
    size = descriptor["size"]
    if type(size) is not int or size < 0:
        raise ValueError(f"{size!r} is not a size")
    return Descriptor(_digest(descriptor["digest"]), size)


def parse_config(data: bytes, manifest: Manifest) -> ImageConfig:
    with parsing("the image's configuration"):
        document = orjson.loads(data)
        if (system := document.get("os") or "linux") != "linux":
            raise BadImage(f"the image is for {sanitize(system)}, not Linux")
        if (kind := document["rootfs"]["type"]) != "layers":
            raise BadImage(f"a root filesystem of type {sanitize(kind)} is not supported")
        diff_ids = tuple(map(_digest, document["rootfs"]["diff_ids"] or ()))
        if len(diff_ids) != len(manifest.layers):
            raise BadImage(
                f"the manifest has {len(manifest.layers)} layers, the configuration {len(diff_ids)}"
            )
        if not 0 < len(diff_ids) <= MAX_LAYERS:
            raise BadImage(f"the image has {len(diff_ids)} layers; it must have 1 to {MAX_LAYERS}")
        run = document.get("config") or {}
        return ImageConfig(
            diff_ids,
            entrypoint=_texts(run.get("Entrypoint")),
            cmd=_texts(run.get("Cmd")),
            env=_texts(run.get("Env")),
            user=_text(run.get("User") or ""),
            working_dir=_text(run.get("WorkingDir") or ""),
            stop_signal=_text(run.get("StopSignal") or ""),
            volumes=_texts(list((run.get("Volumes") or {}).keys())),
        )


def _select_platform(entries: list[Obj], runnable: Sequence[str]) -> Descriptor:
    """Returns the first entry of the best platform. An entry that names no platform fits any."""
    offered: dict[str, Obj] = {}
    for entry in entries:
        if entry.get("mediaType") in MANIFEST_TYPES:
            target = entry.get("platform") or {}
            parts = (target.get(field) for field in ("os", "architecture", "variant"))
            offered.setdefault("/".join(filter(None, parts)), entry)
    for name in (*(f"linux/{architecture}" for architecture in runnable), ""):
        if name in offered:
            return parse_descriptor(offered[name])
    others = ", ".join(name for name in offered if name != "unknown/unknown") or "nothing"
    raise BadImage(f"there is no image for linux/{runnable[0]}; the index has {sanitize(others)}")


def _digest(value: Any) -> str:
    if not DIGEST.fullmatch(value):  # digests become file names
        raise ValueError(f"{value!r} is not a digest")
    return str(value)


def _text(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{value!r} is not text")
    return value


def _texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list | None):
        raise ValueError(f"{values!r} is not a list")
    return tuple(map(_text, values or ()))
