import errno
from random import Random

from covey.api.objects import Key
from covey.faults.disk.planner import DiskFault, effects_by_claim
from covey.faults.target import Target


def pod(*claims):
    volumes = [{"persistentVolumeClaim": {"claimName": name}} for name in claims]
    return {"metadata": {"namespace": "default", "name": "db-0"}, "spec": {"volumes": volumes}}


def fault(started_at=None, **effects):
    spec = DiskFault.spec(Target("default", pod="db-0"), **effects)
    return DiskFault.read({"spec": spec, "status": {"startedAt": started_at}})


def test_delays_add_up_once_for_each_fault_and_the_newest_error_wins():
    hits = [
        (fault(error="EROFS"), [pod("x")]),
        (fault(1, delay=0.25, error="EIO"), [pod("x", "y"), pod("x")]),
        (fault(2, delay=0.5, full=True), [pod("x")]),
    ]
    assert effects_by_claim(hits) == {
        Key("default", "x"): (True, 0.75, errno.EROFS),
        Key("default", "y"): (False, 0.25, errno.EIO),
    }


def test_its_description_names_every_effect():
    assert str(fault(full=True, delay=0.2, error="eio")) == "disk db-0: full, delay 200ms, error EIO"


def test_random_draws_it_only_for_a_pod_with_a_claim():
    assert DiskFault.draw(Random(1), pod(), []) is None
    assert DiskFault.read({"spec": DiskFault.draw(Random(1), pod("x"), [])}).target.pod == "db-0"
