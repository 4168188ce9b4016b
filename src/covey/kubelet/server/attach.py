"""Attaches a client to a container's main process, for `kubectl attach` and `kubectl run -i`."""

from collections import deque

from covey.client.pod_streams import Channel
from covey.kubelet.notifier import Notifier
from covey.linux.sandbox.stdio import STDERR, Stdio

_MAX_UNREAD_BYTES = 256 << 10


class AttachSession:
    """Implements ExecSession. It receives only new output, and closing it does not stop the container."""

    def __init__(self, stdio: Stdio, *, stdin: bool, stdin_once: bool) -> None:
        self._stdio = stdio
        self._closes_stdin = stdin and stdin_once and not stdio.is_terminal
        self._unread: deque[tuple[Channel, bytes]] = deque()
        self._unread_bytes = 0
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
        if not self._unread:
            return None
        chunk = self._unread.popleft()
        self._unread_bytes -= len(chunk[1])
        if not self._unread:
            self._stdio.release(self._on_output)
        return chunk

    async def wait(self) -> int:
        """Returns 0, because kubectl reads the real exit code from the pod's status."""
        return 0

    async def close(self) -> None:
        if self._closes_stdin:
            self._stdio.stdin.close()
        self._stdio.listeners.discard(self._on_output)
        self._stdio.release(self._on_output)
        self._ended = True
        self._notifier.notify()

    def _on_output(self, stream: int, data: bytes) -> None:
        if data:
            self._unread.append((Channel.STDERR if stream == STDERR else Channel.STDOUT, data))
            self._unread_bytes += len(data)
            if self._unread_bytes >= _MAX_UNREAD_BYTES:
                self._stdio.hold(self._on_output)
        else:
            self._ended = True
        self._notifier.notify()
