"""`covey export` as Helm's post-renderer: Helm runs a bare `covey`, and pipes the manifests to it."""

import os
import select
import sys
from contextlib import suppress
from pathlib import Path

from covey.api.errors import CoveyError
from covey.api.terminal_text import printable
from covey.cli.common.output import print_result, print_warning
from covey.cli.export import print_exported

#: Helm writes as soon as it has started covey. A pipe that stays silent was only inherited.
_INPUT_WAIT_SECONDS = 2


def helm_plugin() -> None:
    """Print the folder of the plugin that makes `covey export` a post-renderer for Helm 4.

    \b
    Example:
      helm plugin install "$(covey helm-plugin)"        # Helm 3 needs no plugin
      helm install app ./chart --post-renderer covey
    """
    print_result(Path(__file__).with_name("helm_plugin") / "covey")  # Helm names its link after the folder


def piped_manifests() -> bytes:
    """Return the input of a bare `covey`. There is none in a terminal, or for shell completion."""
    if "_COVEY_COMPLETE" in os.environ or os.isatty(0) or os.isatty(1) or not sys.stdin:
        return b""
    with suppress(OSError):  # nohup leaves an input that cannot be read
        if select.select([0], [], [], _INPUT_WAIT_SECONDS)[0]:
            data = sys.stdin.buffer.read()
            return data if data.strip() else b""
    return b""


def post_render(manifests: bytes) -> None:
    from covey.api.manifest.parse import parse_manifests

    try:
        print_exported(parse_manifests(manifests, "Helm's manifests", generate_name=True), _warn)
    except CoveyError as error:
        if "HELM_PLUGIN_DIR" in os.environ:  # Helm 3 shows a failure's output, and Helm 4 does not
            _tell_terminal(f"error: {error}")
        raise


def _warn(text: str) -> None:
    print_warning(text)
    if not os.isatty(2):  # Helm discards standard error
        _tell_terminal(f"Warning: {text}")


def _tell_terminal(text: str) -> None:
    with suppress(OSError), open(os.open("/dev/tty", os.O_WRONLY), "w") as terminal:
        print(printable(text), file=terminal)
