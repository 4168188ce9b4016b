"""Issues a new cluster's credentials in a child process, while the supervisor does its imports.

Importing `cryptography` is most of the work, and the supervisor then never holds it in memory.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from covey.apiserver.auth.credentials import FILE_NAME, Credentials


@contextmanager
def issuing_credentials(directory: Path) -> Iterator[None]:
    """Enter it before any thread starts. If the child fails, the cluster tries again and reports why."""
    child = None
    if "cryptography" not in sys.modules and not os.path.exists(directory / FILE_NAME):
        with suppress(OSError):
            child = os.fork()
    if child == 0:
        try:
            Credentials.load_or_create(directory)
        finally:
            os._exit(0)
    try:
        yield
    finally:
        if child:
            os.waitpid(child, 0)
