"""Why an image is not there, in the words of a container's status."""

from covey.api.errors import CoveyError

PULL_FAILED = "ErrImagePull"
NEVER_PULL = "ErrImageNeverPull"
INVALID_NAME = "InvalidImageName"


class ImageError(CoveyError):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


class BadImage(CoveyError):
    """A cause, to which the caller adds the image's name."""


def sanitize(text: object, limit: int = 300) -> str:
    """Text from a registry or an archive, fit for a status and a terminal."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(str(text)[:limit].split()))
