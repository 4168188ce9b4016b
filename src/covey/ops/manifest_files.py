"""Finds and reads what `-f` names: files, folders, patterns and standard input."""

import glob
import os
import sys
from collections.abc import Sequence

from covey.api.errors import CoveyError
from covey.api.manifest.parse import Document, parse_manifests

_EXTENSIONS = (".json", ".yaml", ".yml")


def read_manifests(paths: Sequence[str]) -> list[Document]:
    """Return every object, in order. Raise CoveyError at the first error, or if there is no object."""
    documents: list[Document] = []
    try:
        for path in paths:
            if path == "-":
                documents += parse_manifests(sys.stdin.buffer.read(), "standard input")
                continue
            for name in manifest_paths(path):
                with open(name, "rb") as file:
                    documents += parse_manifests(file.read(), name)
    except OSError as error:
        raise CoveyError(f"cannot read {error.filename or 'standard input'}: {error.strerror}") from None
    if paths and not documents:
        raise CoveyError(f"no objects found in {', '.join(paths)}")
    return documents


def manifest_paths(path: str) -> list[str]:
    matches = [path] if os.path.exists(path) else sorted(glob.glob(path, include_hidden=True))
    if not matches and path.startswith(("http://", "https://")):
        raise CoveyError(
            f"covey does not fetch manifests: download {path} and give the file, or pipe it to -f -"
        )
    if not matches:
        raise CoveyError(f"the path {path!r} does not exist")
    return [name for match in matches for name in (_in_folder(match) if os.path.isdir(match) else [match])]


def _in_folder(folder: str) -> list[str]:
    """List a folder's manifests by name and without subfolders, as kubectl does without --recursive."""
    names = (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(_EXTENSIONS))
    return [name for name in names if not os.path.isdir(name)]
