from covey.kubelet.container.status import back_off_seconds, crash_count_after
from covey.ops.why.containers import explain_container
from tests.kubelet.inputs import pod


def test_why_tells_of_missing_subordinate_ids():
    status = {"name": "c", "ready": False, "restartCount": 0, "state": {"terminated": {"exitCode": 1}}}
    event = {"reason": "NoSubordinateIds", "message": "chown does not work"}
    assert "chown does not work" in str(explain_container(pod(), {"name": "c"}, status, [event]))


def test_back_off():
    assert [back_off_seconds(n) for n in range(1, 10)] == [0, 10, 20, 40, 80, 160, 300, 300, 300]
    assert (crash_count_after(5, ran_for=599), crash_count_after(5, ran_for=600)) == (6, 1)
