import asyncio

import pytest

from covey.reconcile.workqueue import WorkQueue, backoff


def queue_of(keys):
    queue = WorkQueue()
    for key in keys:
        queue.add(key)
    return queue


async def drain(queue):
    """The keys that are ready now."""
    queue.add("end")
    taken = []
    while (key := await queue.get()) != "end":
        taken.append(key)
    queue.done("end")
    return taken


async def test_a_key_waits_once_and_keeps_its_turn():
    assert await drain(queue_of("abab")) == ["a", "b"]


async def test_changes_to_a_held_key_earn_one_more_pass_afterwards():
    queue = queue_of("a")
    await queue.get()
    queue.add("a")
    queue.add("a")
    assert await drain(queue) == []
    queue.done("a")
    assert await drain(queue) == ["a"]


async def test_a_pass_replaces_the_timer_of_the_one_before():
    queue = queue_of("ab")
    queue.done(await queue.get(), requeue_after=0.001)
    queue.done(await queue.get(), requeue_after=0.02)
    queue.add("a")
    queue.done(await queue.get())
    assert await queue.get() == "b"


async def test_settled_waits_for_earlier_changes_only():
    queue = queue_of("a")
    await queue.get()
    queue.add("a")
    settled = asyncio.create_task(queue.settled())
    await asyncio.sleep(0)
    queue.add("later")
    queue.done("a")
    await asyncio.sleep(0)
    assert not settled.done()
    assert await drain(queue) == ["later", "a"]
    queue.done("a")
    await settled


@pytest.mark.parametrize(("failures", "delay"), [(0, 0), (1, 1), (3, 4), (10**6, 60)])
def test_backoff(failures, delay):
    assert backoff(failures, first=1, most=60) == delay
