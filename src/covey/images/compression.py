"""Reads tar streams that are plain, or compressed with gzip or zstd."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, BinaryIO, cast

import zstandard

CHUNK_BYTES = 256 * 1024
#: The exceptions that reading a corrupt stream can raise.
CORRUPT_STREAM_ERRORS = (tarfile.TarError, gzip.BadGzipFile, zlib.error, zstandard.ZstdError, EOFError)


def decompressed(file: io.BufferedReader) -> BinaryIO:
    """Detects the compression from the content, because media types are often wrong or absent."""
    magic = file.peek(4)[:4]
    if magic.startswith(b"\x1f\x8b"):
        return cast(BinaryIO, gzip.GzipFile(fileobj=file))
    skippable_frame = magic[1:] == b"\x2a\x4d\x18" and magic[0] >> 4 == 5
    if magic == b"\x28\xb5\x2f\xfd" or skippable_frame:
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    return file


def tar_entries(stream: BinaryIO) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yields each entry, with its content if it is a file. The names are unchecked and not safe to use."""
    with tarfile.open(fileobj=stream, mode="r|", bufsize=32 * 1024) as archive:
        entry = archive.next()
        while entry is not None:
            yield entry, archive.extractfile(entry) if entry.isreg() else None
            archive.members.clear()  # type: ignore[attr-defined]  # or memory grows with the archive
            entry = _entry_after(entry, archive)


def _entry_after(last: tarfile.TarInfo, archive: tarfile.TarFile) -> tarfile.TarInfo | None:
    """As in Go's reader, an archive may end anywhere in the padding that follows a file."""
    padding = range(last.offset_data + last.size, archive.offset)
    try:
        return archive.next()
    except tarfile.ReadError:
        if archive.fileobj and archive.fileobj.tell() in padding:
            return None
        raise
