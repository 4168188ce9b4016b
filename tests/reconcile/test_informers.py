import asyncio
import random

import pytest

from covey.api.errors import Expired, Unavailable
from covey.api.objects import Key, key_of, labels_of, name_of, resource_version_of, uid_of
from covey.api.resources import CONFIG_MAPS
from covey.api.selectors import Scope, Selector
from covey.api.verbs import Listing
from covey.reconcile.context import Context
from covey.reconcile.informers import Informer, by_label
from covey.reconcile.trimming import IDENTITY, fields, whole
from tests.reconcile.lagging_client import LaggingClient
from tests.support.objects import new_object
from tests.support.waiting import eventually, running


class Watched:
    """ConfigMaps labelled `x`, and each change as (label before, label after)."""

    def __init__(self, client):
        self.link = LaggingClient(client)
        self.context = Context(self.link)
        self.informer = self.context.informers.of(CONFIG_MAPS, Scope.parse("default", "x"))
        self.changes = []
        self.informer.on_change(
            lambda *pair: self.changes.append(tuple(o and labels_of(o)["x"] for o in pair))
        )

    async def put(self, name, value):
        return await self.link.create(
            CONFIG_MAPS, new_object(CONFIG_MAPS, name, metadata={"labels": {"x": value}})
        )

    async def label(self, name, value):
        return await self.link.patch(
            CONFIG_MAPS, Key("default", name), {"metadata": {"labels": {"x": value}}}
        )

    async def remove(self, name):
        await self.link.delete(CONFIG_MAPS, Key("default", name))

    async def caught_up(self):
        stored = {uid_of(obj): obj for obj in (await self.link.list(CONFIG_MAPS, self.informer.scope)).items}
        await eventually(lambda: {uid_of(obj): obj for obj in self.informer.all()} == stored)


@pytest.fixture
async def watched(client):
    watched = Watched(client)
    async with running(watched.context):
        yield watched


async def test_objects_enter_and_leave_the_scope(watched):
    await watched.put("a", "1")
    for value in ("2", None, "3"):
        await watched.label("a", value)
    await watched.caught_up()
    assert watched.changes == [(None, "1"), ("1", "2"), ("2", None), (None, "3")]
    assert list(map(name_of, watched.informer.find(by_label, ("default", "x", "3")))) == ["a"]


async def test_a_recorded_write_is_seen_at_once_and_never_undone(watched):
    watched.link.hold()
    await watched.put("a", "1")
    watched.informer.record_write(await watched.label("a", "2"))
    assert watched.changes == [(None, "2")]
    watched.link.release()
    await watched.label("a", "3")
    await watched.caught_up()
    assert watched.changes == [(None, "2"), ("2", "3")]


async def test_a_late_result_does_not_bring_back_a_deleted_object(watched):
    result = await watched.put("a", "1")
    await watched.remove("a")
    watched.informer.record_write(result)
    assert not watched.informer.all()


@pytest.mark.parametrize("error", [Expired, Unavailable])
async def test_nothing_is_lost_with_a_watch(watched, error):
    for name in ("kept", "deleted", "replaced"):
        await watched.put(name, name)
    watched.changes.clear()
    watched.link.hold()
    await watched.remove("deleted")
    await watched.remove("replaced")
    await watched.put("replaced", "successor")
    watched.link.cut(error)
    await watched.caught_up()
    assert watched.changes == [("deleted", None), ("replaced", None), (None, "successor")]


async def test_a_faulty_handler_starves_no_other(watched, caplog):
    seen = []
    watched.informer.on_change(lambda _old, _new: 1 / 0)
    watched.informer.on_change(lambda _old, new: seen.append(name_of(new)))
    await watched.put("a", "1")
    assert seen == ["a"]
    assert "ZeroDivisionError" in caplog.text


async def test_lag_and_recorded_writes_never_move_an_object_backwards(watched):
    chance, present, results, revisions = random.Random(7), set(), [], {}
    watched.informer.on_change(
        lambda _, new: new and revisions.setdefault(name_of(new), []).append(resource_version_of(new))
    )
    for _ in range(25):
        watched.link.hold()
        for name in chance.choices("abc", k=5):
            if name in present and chance.random() < 0.3:
                present.remove(name)
                await watched.remove(name)
            else:
                results.append(
                    await (watched.label if name in present else watched.put)(name, chance.choice("123"))
                )
                present.add(name)
            watched.informer.record_write(chance.choice(results[-4:]))
        watched.link.release()
        await watched.caught_up()
        for selector in map(Selector.parse, ("x=1", "x!=1", "x in (2,3)")):
            scanned = {name_of(obj) for obj in watched.informer.all() if selector.matches(labels_of(obj))}
            assert set(map(name_of, watched.informer.select("default", selector))) == scanned
    assert all(seen == sorted(set(seen)) for seen in revisions.values())


async def test_a_transform_applies_to_lists_events_and_writes_and_a_relist_copies_nothing(client):
    async def put(name):
        return await client.create(CONFIG_MAPS, new_object(CONFIG_MAPS, name, data={"k": "v", "unread": "v"}))

    link = LaggingClient(client)
    context = Context(
        link, transforms={CONFIG_MAPS: fields(metadata=fields(**IDENTITY), data=fields(k=whole))}
    )
    informer = context.informers.of(CONFIG_MAPS, Scope("default"))
    await put("listed")
    async with running(context):
        await put("watched")
        await eventually(lambda: informer.get(Key("default", "watched")))
        link.hold()
        informer.record_write(await put("written"))
        before = list(informer.all())
        await put("missed")
        await client.patch(CONFIG_MAPS, key_of(before[0]), {"metadata": {"labels": {"x": "1"}}})
        link.cut()
        await eventually(lambda: informer.get(Key("default", "missed")))
    assert list(map(name_of, informer.all())) == ["listed", "watched", "written", "missed"]
    assert all(obj["data"] == {"k": "v"} for obj in informer.all())
    assert [informer.get(key_of(obj)) is obj for obj in before] == [False, True, True]
    assert informer.get(key_of(before[0]))["data"] is before[0]["data"]


async def test_without_a_transform_the_stores_own_objects_are_cached(watched, client):
    await watched.put("a", "1")
    assert watched.informer.get(Key("default", "a")) is await client.get(CONFIG_MAPS, Key("default", "a"))


def at(name, revision):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": str(revision)}}


@pytest.mark.parametrize("revision", [1_000_000, 6], ids=["revision bumped", "revision not bumped"])
async def test_a_relist_replaces_the_cache_after_a_restore(revision):
    restored, written = [at("rolled-back", 3), at("revived", 4)], at("written-meanwhile", revision + 1)

    class RestoredServer:
        lists = 0

        async def list(self, *_):
            self.lists += 1
            if self.lists == 1:
                return Listing([at("rolled-back", 8), at("lost", 9)], 9)
            if revision > 9:
                informer.record_write(written)
            return Listing(restored, revision)

        async def watch(self, *_):
            if self.lists == 1:
                raise Expired("compacted")
            await asyncio.Future()

    informer = Informer(RestoredServer(), CONFIG_MAPS)
    expected = sorted([*restored, *([written] if revision > 9 else [])], key=name_of)
    task = asyncio.create_task(informer.run())
    await eventually(lambda: sorted(informer.all(), key=name_of) == expected, timeout=5)
    task.cancel()
