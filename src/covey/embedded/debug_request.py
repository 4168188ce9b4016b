"""Both ends of the API request by which `covey debug` finds a container's process."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

import orjson

from covey.api.errors import BadRequest
from covey.api.objects import Key, Obj

if TYPE_CHECKING:
    from covey.client.http import HttpClient

ROUTE = "/covey.internal/container-pid"


@runtime_checkable
class _Processes(Protocol):
    def pid_of(self, pod: Key, container: str) -> int: ...


async def request_pid(client: "HttpClient", pod: Key, container: str) -> int:
    body = {"namespace": pod.namespace, "pod": pod.name, "container": container}
    return int(orjson.loads(await client.post_and_wait(ROUTE, body))["pid"])


async def serve_pid(kubelet: object, body: Obj) -> Obj:
    if not isinstance(kubelet, _Processes):
        raise BadRequest("under --simulate there is no process or network to debug")
    namespace, pod, container = (str(body.get(key, "")) for key in ("namespace", "pod", "container"))
    return {"pid": kubelet.pid_of(Key(namespace, pod), container)}
