"""`Cluster.faults`."""

from covey.ops import faults
from covey.testing.background_client import BackgroundClient


class Faults:
    """`Cluster.faults`. Pods are given by name, or by a selector over their own and their nodes' labels."""

    def __init__(self, client: BackgroundClient) -> None:
        self._client = client

    def partition(self, a: str, b: str, *, one_way: bool = False, namespace: str | None = None) -> None:
        self._client.call(lambda client: faults.partition(client, a, b, namespace, one_way=one_way))

    def pause(self, pods: str, *, namespace: str | None = None) -> None:
        self._client.call(lambda client: faults.pause(client, pods, namespace))

    def kill(self, pods: str, *, namespace: str | None = None) -> None:
        self._client.call(lambda client: faults.kill(client, pods, namespace))

    def node_down(self, node: str) -> None:
        self._client.call(lambda client: faults.node_down(client, node))

    def heal(self) -> None:
        self._client.call(faults.heal)
