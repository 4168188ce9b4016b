import pytest

from covey.kubelet.probes.timing import ProbeState, probe_schedule, should_report_failure, state_after_probe


@pytest.mark.parametrize(("at", "reported"), [(5.0, False), (5.9, False), (6.0, True), (20.0, True)])
def test_a_probe_that_goes_on_failing_is_reported_within_its_first_period(at, reported):
    schedule = probe_schedule({"readinessProbe": {"initialDelaySeconds": 5}}, "readiness", fast=False)
    assert should_report_failure(schedule, ProbeState(at), at) == reported


def first_outcome(kind, passes_from, *, fast=False, **probe):
    """Returns whether the probe first passes or fails, and at what time."""
    schedule = probe_schedule({f"{kind}Probe": probe}, kind, fast=fast)
    probe_state = ProbeState(schedule.first_at)
    for _ in range(10_000):
        at = probe_state.next_at
        probe_state = state_after_probe(schedule, probe_state, passed=at >= passes_from, at=at)
        if probe_state.passing is not None:
            return probe_state.passing, at
    raise AssertionError("no outcome")


@pytest.mark.parametrize(
    ("kind", "passes_from", "probe", "passing", "earliest", "latest"),
    [
        ("readiness", 0.3, {}, True, 0.3, 0.45),  # not a whole period later
        ("readiness", 0, {"initialDelaySeconds": 30}, True, 30, 30),
        ("readiness", 0, {"initialDelaySeconds": 30, "fast": True}, True, 0, 0),
        ("readiness", 0, {"successThreshold": 3}, True, 20, 20),
        ("startup", 29, {}, True, 29, 30),
        ("startup", 29, {"fast": True}, True, 29, 29.25),
        ("startup", 99, {}, False, 30, 30),
        ("startup", 99, {"fast": True, "initialDelaySeconds": 60}, False, 80, 80.25),
        ("liveness", 99, {"fast": True}, False, 30, 30),
    ],
)
def test_probe_timing(kind, passes_from, probe, passing, earliest, latest):
    result, at = first_outcome(kind, passes_from, **probe)
    assert result == passing
    assert earliest <= at <= latest
