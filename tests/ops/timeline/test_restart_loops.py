import pytest

from covey.ops.timeline.restart_loops import RestartLoops
from tests.ops.timeline.samples import T0, at


def play(script):
    """Steps are `start`, `exit` and `kill`; `replace` and `update`, which make a new pod; and seconds."""
    loops, now, uid, revision = RestartLoops(), 0, 0, 0

    def observe(type, **fields):
        meta = {"uid": str(uid), "labels": {"controller-revision-hash": f"r{revision}"}}
        pod = {"metadata": {**meta, "ownerReferences": [{"controller": True}]}, "spec": {"containers": []}}
        loops.observe(at(now, type, "p-0", uid=str(uid), restartCount=0, reason="Error", **fields), pod)

    for step in script.split():
        if step == "start":
            observe("Started")
        elif step == "exit":
            observe("Exited", exitCode=7)
        elif step == "kill":
            observe("Exited", exitCode=137, faults=["kill-a"])
        elif step in ("replace", "update"):
            observe("Deleted")
            uid, revision = uid + 1, revision + (step == "update")
            observe("Created")
        else:
            now += float(step)
    return [(loop.crashes, loop.delays_wait(T0 + now)) for loop in loops.current(T0 + now)]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("start 4 exit start", [(1, False)]),
        ("start 4 exit start 4 exit 100", [(2, True)]),
        ("start 4 exit replace start 4 exit replace start 5", [(2, True)]),
        ("start 4 exit start 4 exit start 6", []),  # it has outlasted its runs
        ("start 1 exit start 20 exit start", [(2, True)]),
        ("start 60 exit start 60 exit start", [(2, False)]),
        ("start 4 exit start 700 exit", [(1, False)]),
        ("start 4 exit start 4 exit update start", []),
        ("start 4 kill start 4 kill start", []),
        ("exit", []),  # it started before covey did
    ],
)
def test_loops(script, expected):
    assert play(script) == expected
