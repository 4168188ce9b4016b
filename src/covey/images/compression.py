"""Reads tar streams that are plain, or compressed with gzip or zstd."""

import gzip
import io
import tarfile
from collections.abc import Iterator
from functools import partial
from typing import IO, BinaryIO, cast

import zstandard
from isal import igzip, igzip_lib

CHUNK_BYTES = 256 * 1024
#: The exceptions that reading a corrupt stream can raise.
CORRUPT_STREAM_ERRORS = (
    tarfile.TarError,
    gzip.BadGzipFile,
    cast(type[Exception], igzip_lib.IsalError),  # its stub calls it an instance
    zstandard.ZstdError,
    EOFError,
)


def decompressed(file: io.BufferedReader) -> BinaryIO:
    """Detects the compression from the content, because media types are often wrong or absent."""
    magic = file.peek(4)[:4]
    if magic.startswith(b"\x1f\x8b"):
        # ISA-L inflates faster than zlib.
        return cast(BinaryIO, igzip.IGzipFile(fileobj=file))  # type: ignore[no-untyped-call]
    skippable_frame = magic[1:] == b"\x2a\x4d\x18" and magic[0] >> 4 == 5
    if magic == b"\x28\xb5\x2f\xfd" or skippable_frame:
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    return file


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


class _ForwardFile:
    """Chunks as a file that only seeks forward. tarfile's own stream mode copies each byte several times."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._unread, self._position = chunks, memoryview(b""), 0

    def read(self, size: int) -> bytes:
        return b"".join(self._advance(size))

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.StreamError("an entry leads back into the archive")
        for _ in self._advance(position - self._position):
            pass

    def tell(self) -> int:
        return self._position

    def _advance(self, size: int) -> Iterator[memoryview]:
        while size > 0 and (unread := self._unread or memoryview(next(self._chunks, b""))):
            piece, self._unread = unread[:size], unread[size:]
            size -= len(piece)
            self._position += len(piece)
            yield piece


def tar_entries(chunks: Iterator[bytes]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yields each entry, with its content if it is a file. The names are unchecked and not safe to use."""
    try:
        with tarfile.open(fileobj=cast(BinaryIO, _ForwardFile(chunks)), mode="r:") as archive:
            entry = archive.next()
            while entry is not None:
                yield entry, archive.extractfile(entry) if entry.isreg() else None
                archive.members.clear()  # type: ignore[attr-defined]  # or memory grows with the archive
                entry = _entry_after(entry, archive)
    except IndexError:  # tarfile does not check the length of a sparse file's header
        raise tarfile.ReadError("unexpected end of data") from None


def _entry_after(last: tarfile.TarInfo, archive: tarfile.TarFile) -> tarfile.TarInfo | None:
    """As in Go's reader, an archive may end anywhere in the padding that follows a file."""
    padding = range(last.offset_data + last.size, archive.offset)
    try:
        return archive.next()
    except tarfile.ReadError:
        if archive.fileobj and archive.fileobj.tell() in padding:
            return None
        raise
