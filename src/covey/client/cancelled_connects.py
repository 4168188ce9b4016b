"""Silences a false alarm of uvloop's, for processes that make TLS connections on it."""

import asyncio
from typing import Any


def ignore_cancelled_connects() -> None:
    """If a connect is cancelled just as its handshake ends, uvloop still writes to the closed socket, and
    logs a fatal error. No caller is waiting for that connection."""
    asyncio.get_running_loop().set_exception_handler(_report_others)


def _report_others(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    is_tls = context["message"] == "Fatal error on SSL protocol"
    if not (is_tls and str(context.get("exception")).endswith("the handler is closed")):
        loop.default_exception_handler(context)
