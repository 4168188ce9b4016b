from covey.kubelet.ipam import PodIPAllocator
from tests.kubelet.inputs import pod


def test_an_address_is_kept_across_a_restart_and_not_reused_soon():
    addresses = PodIPAllocator()
    addresses.resume({**pod(), "status": {"podIP": "10.244.254.253"}})
    assert [addresses.allocate(uid) for uid in "uab"] == ["10.244.254.253", "10.244.254.254", "10.244.0.2"]
    addresses.release("b")
    assert addresses.allocate("c") == "10.244.0.3"
