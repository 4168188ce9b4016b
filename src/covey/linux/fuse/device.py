"""Opens /dev/fuse, and says what to do where that fails."""

import errno
import os

_DEVICE = "/dev/fuse"
_MISSING = "Run `sudo modprobe fuse`, or start the container with `--device /dev/fuse`"


def open_device() -> int:
    return os.open(_DEVICE, os.O_RDWR | os.O_NONBLOCK)


def device_problem() -> tuple[str, str] | None:
    """The cause and the fix, if this user cannot serve a filesystem."""
    try:
        os.close(open_device())
    except OSError as error:
        fix = f"Run `sudo chmod 666 {_DEVICE}`" if error.errno == errno.EACCES else _MISSING
        return f"cannot open {_DEVICE} ({error.strerror})", fix
    return None
