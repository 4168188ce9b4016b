"""Parses image references and fills in their defaults, like distribution's ParseNormalizedNamed."""

import re
from dataclasses import dataclass

from covey.images.errors import INVALID_NAME, ImageError

DEFAULT_REGISTRY = "docker.io"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::(?P<port>[0-9]{{1,5}}))?")
_COMPONENT = re.compile(r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}")


@dataclass(frozen=True, slots=True)
class Reference:
    registry: str
    path: str
    #: A tag or a digest.
    version: str

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    @property
    def by_digest(self) -> bool:
        return ":" in self.version

    def __str__(self) -> str:
        return f"{self.repository}{'@' if self.by_digest else ':'}{self.version}"


def parse_reference(text: str) -> Reference:
    """A digest overrides a tag, and no version means `latest`."""
    name, at, digest = text.partition("@")
    tag = "latest"
    if ":" in name.rpartition("/")[2]:
        name, _, tag = name.rpartition(":")
    first, slash, path = name.partition("/")
    is_host = slash and (first == "localhost" or first != first.lower() or "." in first or ":" in first)
    registry, path = (first, path) if is_host else (DEFAULT_REGISTRY, name)
    if problem := _problem(registry, path, tag, digest if at else None):
        raise ImageError(INVALID_NAME, f"{text[:300]!r} is not an image name: {problem}")
    registry = canonical_registry(registry)
    if registry == DEFAULT_REGISTRY and "/" not in path:
        path = f"library/{path}"
    return Reference(registry, path, digest or tag)


def canonical_registry(host: str) -> str:
    host = host.lower()
    return DEFAULT_REGISTRY if host in ("index.docker.io", "registry-1.docker.io") else host


def _problem(registry: str, path: str, tag: str, digest: str | None) -> str | None:
    if len(registry) + len(path) >= 255:
        return "the repository name is longer than 255 characters"
    host = _REGISTRY.fullmatch(registry)
    if not host or not 0 < int(host["port"] or 1) < 65536:
        return "the registry is not a host name with an optional port"
    if not all(map(_COMPONENT.fullmatch, path.split("/"))):
        return "the repository name must be lowercase letters and digits, joined by '/', '.', '_' or '-'"
    if not _TAG.fullmatch(tag):
        return "the tag must be 1 to 128 letters, digits, '_', '.' or '-'"
    if digest is not None and not DIGEST.fullmatch(digest):
        return "the digest must be 'sha256:' and 64 hexadecimal digits"
    return None
