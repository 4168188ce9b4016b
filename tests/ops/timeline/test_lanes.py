import pytest

from covey.ops.timeline.lanes import lay_out
from covey.ops.timeline.page import PageLogs
from tests.ops.timeline.samples import T0, at, comes_up, fault, lines, run_of

STEPS = {
    "crash": ("Exited", {"exitCode": 1}),
    "init-done": ("Exited", {"exitCode": 0, "init": True}),
    "other-starts": ("Started", {"container": "other"}),
    "down": ("ClusterStopped", {"kind": "Cluster"}),
}


@pytest.mark.parametrize(
    ("steps", "bars"),
    [
        ("Created Started init-done Started Ready", "starting 0-4 ready 4-99"),
        ("Created Ready NotReady Ready", "starting 0-1 ready 1-2 unready 2-3 ready 3-99"),
        ("Ready crash NotReady other-starts Started", "ready 0-1 dead 1-4 starting 4-99"),
        ("Ready Terminating crash Deleted Created", "ready 0-1 unready 1-2 dead 2-3 starting 4-99"),
        ("Ready down Started", "ready 0-1 starting 2-99"),
        ("Created Succeeded", "starting 0-1 done 1-99"),
    ],
)
def test_bars(steps, bars):
    named = (STEPS.get(step, (step, {})) for step in steps.split())
    (lane,), _ = lay_out(
        [at(n, type, "p-0", **fields) for n, (type, fields) in enumerate(named)], (), T0 + 99
    )
    assert " ".join(f"{bar.label} {bar.start - T0}-{bar.end - T0}" for bar in lane.bars) == bars


def test_a_band_covers_pods_that_join_a_fault_later():
    start, end = fault(1, 5, "f", "partition", "p-0")
    entries = [*comes_up("p-0"), *comes_up("p-10"), start, at(2, "Scheduled", "p-2", faults=["f"]), end]
    lanes, _ = lay_out(entries, (), T0 + 99)
    bands = [(lane.key.name, [band.end - T0 for band in lane.faults]) for lane in lanes]
    assert bands == [("p-0", [5]), ("p-2", [5]), ("p-10", [])]


def test_a_full_page_takes_lines_from_the_longest_logs_first():
    logs = PageLogs(max_lines=10)
    for pod, count in (("loud", 100), ("quiet", 2), ("louder", 200)):
        logs.add(run_of(pod), lines(*((n, str(n)) for n in range(count))), cut=False)
    kept = {run.pod: (int(some[0][1]), len(some), bool(note)) for run, some, note in logs.all()}
    assert kept == {"loud": (96, 4, True), "quiet": (0, 2, False), "louder": (196, 4, True)}
