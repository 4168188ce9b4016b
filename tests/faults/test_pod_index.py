"""What a pod event costs while a fault is active."""

from covey.api.objects import key_of
from covey.faults.pod_index import PodIndex


class Objects(dict):
    def all(self):
        return self.values()


class Odd:
    """Matches the pods with an odd number, and counts how often it is asked."""

    calls = 0

    def matches(self, pod, node):
        self.calls += 1
        return int(pod["metadata"]["name"]) % 2


def pod(number, ip, **status):
    metadata = {"namespace": "x", "name": str(number), "uid": str(number)}
    return {"metadata": metadata, "spec": {}, "status": {"podIP": ip, **status}}


def index_of(pods, target, attached=()):
    index = PodIndex(Objects({key_of(p): p for p in pods}), Objects(), Objects(), attached.__contains__)
    index.track({target})
    return index


def test_an_event_looks_at_its_own_pod_and_only_if_it_matters():
    pods, odd = [pod(n, f"10.0.{n // 250}.{n % 250}") for n in range(3000)], Odd()
    index = index_of(pods, odd)
    odd.calls = 0
    index.track({odd})
    assert index.update(pods[1], pod(1, "10.0.0.1", message="new")) == set()
    assert odd.calls == 0
    assert index.update(pods[2], pod(2, "10.1.0.2")) == set()
    assert index.update(pods[1], pod(1, "10.1.0.1")) == {odd}
    assert odd.calls == 2
    assert {"10.0.0.1", "10.1.0.1", "10.1.0.2"} & index.addresses(odd) == {"10.1.0.1"}


def test_a_deleted_pods_address_counts_until_its_network_is_closed():
    gone, odd = pod(1, "10.0.0.1"), Odd()
    index = index_of([gone, pod(3, "1; flush ruleset")], odd, attached={"10.0.0.1"})
    index.update(gone, None)
    assert index.addresses(odd) == {"10.0.0.1"}
    assert (index.release("10.0.0.1"), index.addresses(odd)) == ({odd}, set())
