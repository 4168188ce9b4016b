"""Decides when a probe runs and when its results change the outcome, like upstream's prober/worker.go.

All times are seconds since the container started.
"""

from dataclasses import dataclass, replace
from typing import Literal

from covey.api.objects import Obj

ProbeKind = Literal["startup", "readiness", "liveness"]

_FIRST_RETRY_SECONDS = 0.03
_UNREPORTED_SECONDS = 1.0
_FAST_PERIOD = 0.25
_FAST_PERIOD_WHILE_READY = 1.0


@dataclass(frozen=True, slots=True)
class ProbeSchedule:
    """A probe's delay, period and thresholds, adjusted for `--fast-probes`."""

    #: When the first probe runs.
    first_at: float
    period: float
    period_while_passing: float
    #: Until this time, a probe that has never passed is retried early and its failures are not counted.
    early_retries_until: float
    #: Reaching the failure threshold before this time does not fail the probe.
    no_failure_before: float
    success_threshold: int
    failure_threshold: int


@dataclass(frozen=True, slots=True)
class ProbeState:
    """What the results of one probe have been so far."""

    #: When the next probe runs.
    next_at: float
    #: None until a threshold is first reached.
    passing: bool | None = None
    #: Equal results in a row (upstream's resultRun): positive for successes, negative for failures.
    streak: int = 0


def probe_schedule(container: Obj, kind: ProbeKind, *, fast: bool) -> ProbeSchedule:
    """Returns the schedule of one of the container's probes.

    A container may become ready sooner than upstream, but is never killed sooner, even when `fast`.
    Upstream's first tick finds the container not yet running, so its first result comes after one period.
    """
    probe = container[f"{kind}Probe"]
    delay, period = probe.get("initialDelaySeconds", 0), probe.get("periodSeconds", 10)
    success_threshold, failure_threshold = probe.get("successThreshold", 1), probe.get("failureThreshold", 3)
    if kind == "liveness":
        first_at = max(delay, period, container.get("startupProbe", {}).get("initialDelaySeconds", 0))
        return ProbeSchedule(first_at, period, period, 0, 0, success_threshold, failure_threshold)
    no_failure_before = max(delay, period) + (failure_threshold - 1) * period if kind == "startup" else 0
    if fast:
        return ProbeSchedule(
            0,
            _FAST_PERIOD,
            _FAST_PERIOD_WHILE_READY,
            1,
            no_failure_before,
            success_threshold,
            failure_threshold,
        )
    return ProbeSchedule(
        delay, period, period, delay + period, no_failure_before, success_threshold, failure_threshold
    )


def is_retrying_early(schedule: ProbeSchedule, state: ProbeState, at: float) -> bool:
    """Whether the probe has never passed and is still being retried more often than its period."""
    return state.passing is None and state.streak == 0 and at < schedule.early_retries_until


def should_report_failure(schedule: ProbeSchedule, state: ProbeState, at: float) -> bool:
    """Whether a failure gets an Unhealthy event.

    Most containers fail their very first probes, so the first second of early retries is not reported.
    """
    return not is_retrying_early(schedule, state, at) or at >= schedule.first_at + _UNREPORTED_SECONDS


def state_after_probe(schedule: ProbeSchedule, state: ProbeState, *, passed: bool, at: float) -> ProbeState:
    """Returns the state after a probe that began at time `at`."""
    if not passed and is_retrying_early(schedule, state, at):
        pause = min(max(_FIRST_RETRY_SECONDS, (at - schedule.first_at) / 3), schedule.period)
        return replace(state, next_at=min(at + pause, schedule.early_retries_until))
    streak = max(state.streak, 0) + 1 if passed else min(state.streak, 0) - 1
    passing = state.passing
    if streak >= schedule.success_threshold:
        passing = True
    elif -streak >= schedule.failure_threshold and at >= schedule.no_failure_before:
        passing = False
    return ProbeState(at + (schedule.period_while_passing if passing else schedule.period), passing, streak)
