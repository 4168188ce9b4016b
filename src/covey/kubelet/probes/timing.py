"""When to probe a container, and what the results add up to. Times are seconds since it started."""

from dataclasses import dataclass, replace
from typing import Literal

from covey.api.objects import Obj

ProbeKind = Literal["startup", "readiness", "liveness"]

_FIRST_RETRY = 0.03
_QUIET_START = 1.0
_FAST_PERIOD = 0.25
_FAST_PERIOD_WHILE_READY = 1.0


@dataclass(frozen=True, slots=True)
class Schedule:
    first_at: float
    period: float
    period_while_passing: float
    #: Until then, a probe that has never passed is retried early, and its failures are not counted.
    eager_until: float
    #: No failure is final before then.
    patient_until: float
    successes: int
    failures: int


@dataclass(frozen=True, slots=True)
class Tally:
    next_at: float
    #: None until a threshold is first reached.
    passing: bool | None = None
    #: Equal results in a row: positive for successes, negative for failures.
    streak: int = 0


def schedule_of(container: Obj, kind: ProbeKind, *, fast: bool) -> Schedule:
    """A container may turn ready sooner than under a kubelet, but is never killed sooner, even when `fast`.

    A kubelet's first tick finds the container not yet running, so its first verdict comes after a period.
    """
    probe = container[f"{kind}Probe"]
    delay, period = probe.get("initialDelaySeconds", 0), probe.get("periodSeconds", 10)
    successes, failures = probe.get("successThreshold", 1), probe.get("failureThreshold", 3)
    if kind == "liveness":
        first_at = max(delay, period, container.get("startupProbe", {}).get("initialDelaySeconds", 0))
        return Schedule(first_at, period, period, 0, 0, successes, failures)
    patient_until = max(delay, period) + (failures - 1) * period if kind == "startup" else 0
    if fast:
        return Schedule(0, _FAST_PERIOD, _FAST_PERIOD_WHILE_READY, 1, patient_until, successes, failures)
    return Schedule(delay, period, period, delay + period, patient_until, successes, failures)


def is_eager(schedule: Schedule, tally: Tally, at: float) -> bool:
    return tally.passing is None and tally.streak == 0 and at < schedule.eager_until


def is_worth_reporting(schedule: Schedule, tally: Tally, at: float) -> bool:
    """Most containers fail their very first probes. One that goes on failing should not be silent."""
    return not is_eager(schedule, tally, at) or at >= schedule.first_at + _QUIET_START


def after_probe(schedule: Schedule, tally: Tally, *, passed: bool, at: float) -> Tally:
    """The tally after a probe that began `at`."""
    if not passed and is_eager(schedule, tally, at):
        pause = min(max(_FIRST_RETRY, (at - schedule.first_at) / 3), schedule.period)
        return replace(tally, next_at=min(at + pause, schedule.eager_until))
    streak = max(tally.streak, 0) + 1 if passed else min(tally.streak, 0) - 1
    passing = tally.passing
    if streak >= schedule.successes:
        passing = True
    elif -streak >= schedule.failures and at >= schedule.patient_until:
        passing = False
    return Tally(at + (schedule.period_while_passing if passing else schedule.period), passing, streak)


def port_number(container: Obj, port: int | str) -> int | None:
    if isinstance(port, int):
        return port
    named = (p["containerPort"] for p in container.get("ports", ()) if p.get("name") == port)
    return next(named, int(port) if port.isdecimal() else None)
