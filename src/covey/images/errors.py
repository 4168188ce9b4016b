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
