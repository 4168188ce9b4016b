"""The errors of pulling and loading images."""

from covey.api.errors import CoveyError

PULL_FAILED = "ErrImagePull"
NEVER_PULL = "ErrImageNeverPull"
INVALID_NAME = "InvalidImageName"


class ImageError(CoveyError):
    """An error for a container's status, where `reason` is the kubelet's waiting reason."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class BadImage(CoveyError):
    """An image cannot be fetched, read or unpacked. The caller adds the image's name to the message."""


def sanitize(text: object, limit: int = 300) -> str:
    """Makes text from a registry or an archive short and printable, for a status or a terminal."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(str(text)[:limit].split()))
