import time

import pytest

from covey.api.objects import condition_of, dig, format_time, has_condition, labels_of, name_of
from covey.api.resources import JOBS, PODS
from covey.api.verbs import Propagation
from covey.controllers.job.completion import evaluate_job
from covey.controllers.job.completion_indexes import format_indexes, parse_indexes
from covey.controllers.job.controller import JobController
from covey.controllers.job.finished_pods import count_finished_pods
from covey.controllers.job.pods import INDEX, index_of
from tests.support.objects import template


async def start(control_plane, restart="Never", **spec):
    await control_plane.make(JOBS, "j", spec={"template": template("j", restartPolicy=restart), **spec})


async def end(control_plane, pod, code=0):
    container = {"name": "main", "image": "host", "imageID": "", "ready": False, "restartCount": 0}
    container["state"] = {"terminated": {"exitCode": code, "finishedAt": format_time(time.time())}}
    status = {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}
    await control_plane.patch(PODS, name_of(pod), "status", status=status)


async def ended(control_plane, kind):
    job = await control_plane.until(JOBS, "j", lambda job: has_condition(job, kind))
    return condition_of(job, kind)["reason"], job["status"]


async def skip_ahead(control_plane, seconds):
    control_plane.seconds_ahead += seconds
    await control_plane.patch(
        JOBS, "j", metadata={"annotations": {"ahead": str(control_plane.seconds_ahead)}}
    )


@pytest.mark.parametrize(("indexes", "text"), [(set(), ""), ({0, 1, 3, 4, 5, 9}, "0,1,3-5,9")])
def test_index_lists(indexes, text):
    assert format_indexes(indexes) == text
    assert parse_indexes(f"{text},nonsense,70-9999999999", below=10) == indexes


async def test_a_job_runs_its_completions_then_expires(control_plane):
    await start(control_plane, completions=3, parallelism=2, ttlSecondsAfterFinished=100)
    for count in (2, 2, 1):
        await end(control_plane, (await control_plane.running_pods(count))[0])
    reason, status = await ended(control_plane, "Complete")
    assert (reason, status["succeeded"], status.get("active")) == ("CompletionsReached", 3, None)
    assert status["completionTime"]
    assert [pod["metadata"].get("finalizers") for pod in await control_plane.list(PODS)] == [None] * 3
    await skip_ahead(control_plane, 101)
    await control_plane.gone(JOBS, "j")
    assert await control_plane.list(PODS) == []


async def test_a_pod_that_is_deleted_before_it_is_counted_still_counts(idle_control_plane):
    async with idle_control_plane.running() as control_plane:
        await start(control_plane)
        (pod,) = await control_plane.running_pods(1)
    async with idle_control_plane.running(without=[JobController]) as control_plane:
        await end(control_plane, pod)
        await control_plane.delete(PODS, name_of(pod))
    async with idle_control_plane.running() as control_plane:
        assert (await ended(control_plane, "Complete"))[1]["succeeded"] == 1
        assert await control_plane.list(PODS) == []


async def test_failures_are_retried_after_a_delay_up_to_the_limit(control_plane):
    await start(control_plane, backoffLimit=1)
    await end(control_plane, (await control_plane.running_pods(1))[0], code=1)
    await control_plane.until(JOBS, "j", lambda job: job["status"].get("failed") == 1)
    assert len(await control_plane.list(PODS)) == 1
    await skip_ahead(control_plane, 11)
    await end(control_plane, (await control_plane.running_pods(1))[0], code=1)
    reason, status = await ended(control_plane, "Failed")
    assert (reason, status["failed"]) == ("BackoffLimitExceeded", 2)


@pytest.mark.parametrize("policy", ["TerminatingOrFailed", "Failed"])
async def test_a_deleted_pod_is_a_failure_and_is_replaced_at_once(control_plane, policy):
    await start(control_plane, podReplacementPolicy=policy)
    (pod,) = await control_plane.running_pods(1)
    await control_plane.delete(PODS, name_of(pod))
    await control_plane.gone(PODS, name_of(pod))
    await end(control_plane, (await control_plane.running_pods(1))[0])
    assert (await ended(control_plane, "Complete"))[1]["failed"] == 1


async def test_an_indexed_job(control_plane):
    await start(control_plane, completionMode="Indexed", completions=3, parallelism=2)
    first, second = await control_plane.running_pods(2)
    assert (second["spec"]["hostname"], labels_of(second)[INDEX]) == ("j-1", "1")
    assert second["spec"]["containers"][0]["env"][0]["name"] == "JOB_COMPLETION_INDEX"
    await end(control_plane, second)
    _, third = await control_plane.running_pods(2)
    assert index_of(third) == 2
    for pod in (first, third):
        await end(control_plane, pod)
    assert (await ended(control_plane, "Complete"))[1]["completedIndexes"] == "0-2"


async def test_suspension_is_no_failure_and_restarts_the_deadline(control_plane):
    await start(control_plane, activeDeadlineSeconds=60, backoffLimit=0)
    await control_plane.running_pods(1)
    await control_plane.patch(JOBS, "j", spec={"suspend": True})
    await control_plane.until_all(PODS, lambda pods: not pods)
    await skip_ahead(control_plane, 100)
    await control_plane.patch(JOBS, "j", spec={"suspend": False})
    await control_plane.running_pods(1)
    assert condition_of(await control_plane.get(JOBS, "j"), "Suspended")["reason"] == "JobResumed"
    await skip_ahead(control_plane, 61)
    reason, status = await ended(control_plane, "Failed")
    assert (reason, status["failed"]) == ("DeadlineExceeded", 1)


async def test_a_pod_failure_policy(control_plane):
    rules = [
        {"action": action, "onExitCodes": {"operator": "In", "values": [code]}}
        for action, code in (("Ignore", 3), ("FailJob", 4))
    ]
    await start(control_plane, backoffLimit=0, podFailurePolicy={"rules": rules})
    await skip_ahead(control_plane, 100)
    await end(control_plane, (await control_plane.running_pods(1))[0], code=3)
    await end(control_plane, (await control_plane.running_pods(1))[0], code=4)
    reason, status = await ended(control_plane, "Failed")
    assert (reason, status["failed"]) == ("PodFailurePolicy", 1)


async def test_a_limit_for_each_index(control_plane):
    await start(control_plane, completionMode="Indexed", completions=2, parallelism=2, backoffLimitPerIndex=1)
    await skip_ahead(control_plane, 100)
    for _ in range(2):
        await end(control_plane, (await control_plane.running_pods(2))[0], code=1)
    await control_plane.until(JOBS, "j", lambda job: dig(job, "status", "failedIndexes") == "0")
    await end(control_plane, (await control_plane.running_pods(1))[0])
    reason, status = await ended(control_plane, "Failed")
    assert (reason, status["failed"], status["completedIndexes"]) == ("FailedIndexes", 2, "1")


async def test_a_success_policy_stops_the_rest(control_plane):
    policy = {"rules": [{"succeededIndexes": "0"}]}
    await start(control_plane, completionMode="Indexed", completions=3, parallelism=3, successPolicy=policy)
    await end(control_plane, (await control_plane.running_pods(3))[0])
    assert (await ended(control_plane, "Complete"))[0] == "SuccessPolicy"
    await control_plane.running_pods(0)


async def test_deleting_a_job_frees_its_pods(control_plane):
    await start(control_plane, parallelism=2)
    await control_plane.running_pods(2)
    await control_plane.delete(JOBS, "j", propagation=Propagation.BACKGROUND)
    await control_plane.until_all(PODS, lambda pods: not pods)


@pytest.mark.parametrize(
    ("limit", "restarts", "fails"), [(0, 0, False), (0, 1, True), (2, 1, False), (2, 2, True)]
)
def test_restarts_in_place_count_against_the_limit(limit, restarts, fails):
    job = {"spec": {"backoffLimit": limit, "template": template("j", restartPolicy="OnFailure")}}
    active = [{"status": {"containerStatuses": [{"restartCount": restarts}]}}]
    outcome = evaluate_job(job, count_finished_pods(job, [], is_ending=False), active, now=0)
    assert (outcome and outcome.reason) == ("BackoffLimitExceeded" if fails else None)
