"""Attaches a client to a container's main process, for `kubectl attach` and `kubectl run -i`."""

from covey.client.pod_streams import Channel
from covey.kubelet.notifier import Notifier
from covey.linux.sandbox.stdio import Stdio

_MAX_UNREAD_BYTES = 256 << 10


class AttachSession:
    """Implements ExecSession. It receives only new output, and closing it does not stop the container."""

    def __init__(self, stdio: Stdio, *, stdin: bool, stdin_once: bool) -> None:
        self._stdio = stdio
        self._closes_stdin = stdin and stdin_once and not stdio.is_terminal
        self._unread = bytearray()
        self._ended = stdio.closed
        self._notifier = Notifier()
        stdio.listeners.add(self._on_output)

    async def write(self, data: bytes) -> None:
        await self._stdio.stdin.write(data)

    async def close_stdin(self) -> None:
        if self._closes_stdin:
            self._stdio.stdin.close()
        else:
            await self.close()

    async def resize(self, width: int, height: int) -> None:
        self._stdio.resize(width, height)

    async def read(self) -> tuple[Channel, bytes] | None:
        await self._notifier.wait_until(lambda: self._unread or self._ended)
        data = bytes(self._unread)
        self._unread.clear()
        self._stdio.release(self._on_output)
        return (Channel.STDOUT, data) if data else None

    async def wait(self) -> int:
        """Returns 0, because kubectl reads the real exit code from the pod's status."""
        return 0

    async def close(self) -> None:
        if self._closes_stdin:
            self._stdio.stdin.close()
        self._stdio.listeners.discard(self._on_output)
        self._stdio.release(self._on_output)
        self._on_output(b"")

    def _on_output(self, data: bytes) -> None:
        self._unread += data
        if not data:
            self._ended = True
        elif len(self._unread) >= _MAX_UNREAD_BYTES:
            self._stdio.hold(self._on_output)
        self._notifier.notify()
