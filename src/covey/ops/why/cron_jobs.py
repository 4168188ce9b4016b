"""Explains when a CronJob runs next, and what holds it up."""

from covey.api.cluster_state import ClusterState
from covey.api.objects import Obj, format_time, has_condition
from covey.ops.names import display_name
from covey.ops.why.reason import Reason, warnings_about
from covey.ops.why.workloads import explain_workload


def explain_cron_job(obj: Obj, state: ClusterState) -> Reason:
    from covey.controllers.cronjob.planner import active_jobs, due_time, next_time, schedule_of

    name, jobs = display_name(obj), state.children(obj)
    active = active_jobs(jobs)
    latest = sorted(jobs, key=lambda job: job["metadata"]["creationTimestamp"])[-1:]
    causes = [explain_workload(job, state) for job in active or latest if not has_condition(job, "Complete")]
    if obj["spec"].get("suspend"):
        return Reason(
            f"{name} is suspended", "set spec.suspend to false; a missed run may start at once", causes
        )
    try:
        schedule = schedule_of(obj)
    except ValueError as error:
        return Reason(f"{name} never runs: {error}", "correct its schedule or its timeZone", causes)
    if (due := due_time(obj, schedule, state.now)) is not None:
        if active and obj["spec"].get("concurrencyPolicy") == "Forbid":
            causes.insert(0, Reason("its concurrencyPolicy is Forbid, and the last Job has not ended"))
        causes += [
            Reason(e.get("message", ""))
            for e in warnings_about(obj, state)
            if e.get("reason") == "FailedCreate"
        ][:1]
        return Reason(f"{name} was due at {format_time(due)}", causes=causes)
    if (following := next_time(obj, schedule, state.now)) is None:
        return Reason(f"{name} never runs: no date matches its schedule", "correct its schedule", causes)
    return Reason(f"{name} runs next at {format_time(following)}", causes=causes)
