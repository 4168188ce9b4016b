"""Imports `docker save` archives and OCI image layouts into the cache, like `ctr images import`."""

import io
import os
import posixpath
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

import orjson

from covey.images.cache import ImageCache, ImageRecord, Lease, fsync_file
from covey.images.compression import CORRUPT_STREAM_ERRORS, chunks_of, decompressed, tar_entries
from covey.images.errors import BadImage, sanitize
from covey.images.manifests import (
    MANIFEST_TYPES,
    MAX_DOCUMENT_BYTES,
    MAX_INDEX_DEPTH,
    Descriptor,
    Digester,
    Manifest,
    parse_config,
    parse_descriptor,
    parse_manifest,
    parsing,
)
from covey.images.reference import Reference, parse_reference

_MAX_LINKS = 8
_LAYERS_AT_ONCE = 4


class _ArchivedImage(NamedTuple):
    names: tuple[str, ...]
    digest: str
    manifest: Manifest


class _ArchiveFiles:
    """An archive's files, copied into a lease. Their names are used only as keys, never as paths."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.names: dict[str, Descriptor] = {}
        self.links: dict[str, str] = {}
        self.files: dict[Descriptor, Path] = {}

    def add(self, name: str, content: IO[bytes]) -> None:
        digester, path = (
            Digester("sha512:" if name.startswith("blobs/sha512/") else "sha256:"),
            self._lease.temp_path(),
        )
        with open(path, "xb") as file:
            for chunk in chunks_of(content):
                digester.update(chunk)
                file.write(chunk)
        self.names[name] = blob = Descriptor(digester.digest, digester.size)
        self.files[blob] = path

    def named(self, name: str) -> Descriptor:
        name = _key(name)
        for _ in range(_MAX_LINKS):
            name = self.links.get(name, name)
        if name not in self.names:
            raise BadImage(f"it lacks {sanitize(name)}")
        blob = self.names[name]
        if name.startswith("blobs/") and name != _blob_key(blob):
            raise BadImage(f"wrong digest: {sanitize(name)} is {blob.digest}")
        return blob

    def path(self, blob: Descriptor) -> Path:
        if blob not in self.files:
            raise BadImage(f"{blob.digest} has {self.named(_blob_key(blob)).size} bytes, not {blob.size}")
        return self.files[blob]

    def document(self, blob: Descriptor) -> bytes:
        if blob.size > MAX_DOCUMENT_BYTES:
            raise BadImage(f"{blob.digest} is larger than {MAX_DOCUMENT_BYTES} bytes")
        return self.path(blob).read_bytes()


def load(
    cache: ImageCache, source: io.BufferedReader | Path, name: Reference | None = None
) -> list[ImageRecord]:
    """Adds the images of an archive or a layout's directory. If one is invalid, none is added."""
    with closing(Lease(cache)) as lease:
        contents = _ArchiveFiles(lease)
        if isinstance(source, Path):
            _read_layout(source, contents)
        else:
            _read_archive(source, contents)
        images = _images(contents)
        records = _records(images, name)
        for image in images:
            _verify(image.manifest, contents)
            lease.pin_blobs(image.manifest)
        for blob in {blob for image in images for blob in image.manifest.blobs}:
            with open(contents.path(blob), "rb") as file:
                fsync_file(file)
            os.replace(contents.path(blob), cache.blob(blob))
        for record in records:
            lease.save(record)
    return records


def _key(name: str) -> str:
    return posixpath.normpath(name.lstrip("/"))


def _blob_key(blob: Descriptor) -> str:
    return f"blobs/{blob.digest.replace(':', '/')}"


def _read_archive(file: io.BufferedReader, contents: _ArchiveFiles) -> None:
    try:
        for entry, content in tar_entries(chunks_of(decompressed(file))):
            name = _key(entry.name)
            if content is not None:
                contents.add(name, content)
            elif entry.issym() or entry.islnk():  # `docker save` stores a repeated layer once
                start = posixpath.dirname(name) if entry.issym() else ""
                contents.links[name] = _key(posixpath.join(start, entry.linkname))
    except (*CORRUPT_STREAM_ERRORS, ValueError) as error:
        raise BadImage(f"it is not a whole tar archive: {sanitize(error)}") from None


def _read_layout(directory: Path, contents: _ArchiveFiles) -> None:
    for path in (directory / "index.json", *directory.glob("blobs/*/*")):
        if path.is_file():
            with open(path, "rb") as file:
                contents.add(str(path.relative_to(directory)), file)


def _images(contents: _ArchiveFiles) -> list[_ArchivedImage]:
    if "manifest.json" in contents.names:  # if index.json exists too, only this one has the tags
        with parsing("manifest.json"):
            return list(_docker_images(contents))
    if "index.json" in contents.names:
        with parsing("index.json"):
            return list(_oci_images(contents))
    raise BadImage("it has neither index.json nor manifest.json; `docker save` makes one that has")


def _docker_images(contents: _ArchiveFiles) -> Iterator[_ArchivedImage]:
    for entry in orjson.loads(contents.document(contents.named("manifest.json"))):
        manifest = Manifest(contents.named(entry["Config"]), tuple(map(contents.named, entry["Layers"])))
        yield _ArchivedImage(
            tuple(str(parse_reference(tag)) for tag in entry.get("RepoTags") or ()), "", manifest
        )


def _oci_images(contents: _ArchiveFiles) -> Iterator[_ArchivedImage]:
    index = contents.named("index.json")
    listed = orjson.loads(contents.document(index))["manifests"]
    by_name: dict[str, list[Descriptor]] = {}
    for entry in listed:
        if entry.get("mediaType") not in MANIFEST_TYPES:
            continue
        annotations = entry.get("annotations") or {}
        name = annotations.get("io.containerd.image.name") or annotations.get(
            "org.opencontainers.image.ref.name", ""
        )
        by_name.setdefault(name, []).append(parse_descriptor(entry))
    for name, blobs in by_name.items():
        if len(blobs) > 1 and len(by_name) > 1:
            raise BadImage(f"it holds several images named {sanitize(name)!r}")
        top = blobs[0] if len(blobs) == 1 else index  # one image for several platforms
        is_bare_tag = not {"/", ":"} & set(name)
        yield _ArchivedImage(
            () if is_bare_tag else (str(parse_reference(name)),), top.digest, _resolve(contents, top)
        )


def _resolve(contents: _ArchiveFiles, blob: Descriptor) -> Manifest:
    for _ in range(MAX_INDEX_DEPTH):
        found = parse_manifest(contents.document(blob))
        if isinstance(found, Manifest):
            return found
        blob = found
    raise BadImage(f"indexes are nested more than {MAX_INDEX_DEPTH} deep")


def _records(images: list[_ArchivedImage], name: Reference | None) -> list[ImageRecord]:
    if name is not None:
        if len(images) != 1:
            raise BadImage(f"--name needs an archive of one image, and this has {len(images)}")
        images = [images[0]._replace(names=(str(name),))]
    if not images:
        raise BadImage("it holds no image")
    if not all(image.names for image in images):
        raise BadImage("an image in it has no name: give one with --name")
    records = [ImageRecord(text, i.digest, i.manifest, True, time.time()) for i in images for text in i.names]
    for record in records:
        if "@" in record.name and not record.name.endswith(f"@{record.digest}"):
            raise BadImage(f"the image does not have the digest of {record.name}: name it with a tag")
    return records


def _verify(manifest: Manifest, contents: _ArchiveFiles) -> None:
    """Checks each layer against its diff id, which is the only checksum in an old `docker save` archive."""
    config = parse_config(contents.document(manifest.config), manifest)
    layers = zip(manifest.layers, map(contents.path, manifest.layers), config.diff_ids, strict=True)
    compressed = [(path, diff_id) for blob, path, diff_id in layers if blob.digest != diff_id]
    stop = threading.Event()
    with ThreadPoolExecutor(_LAYERS_AT_ONCE) as pool:
        try:
            for check in [pool.submit(_verify_layer, *layer, stop) for layer in compressed]:
                check.result()
        finally:
            stop.set()  # so that an error, or Ctrl-C, does not wait for the other layers


def _verify_layer(path: Path, diff_id: str, stop: threading.Event) -> None:
    digester = Digester(diff_id)
    try:
        with open(path, "rb") as file, decompressed(file) as stream:
            for chunk in chunks_of(stream):
                if stop.is_set():
                    return
                digester.update(chunk)
    except CORRUPT_STREAM_ERRORS as error:
        raise BadImage(f"a layer is damaged: {sanitize(error)}") from None
    digester.verify(diff_id, "a layer")
