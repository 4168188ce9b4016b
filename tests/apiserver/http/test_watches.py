import asyncio
import socket
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest

from covey.api.objects import Key, name_of, resource_version_of
from covey.api.resources import CONFIG_MAPS, NAMESPACES, SERVICES
from covey.apiserver.http import watcher as http_watcher
from covey.store.watch_cache import HISTORY_CHANGES
from tests.apiserver.objects import config_map, named, service
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


def brief(event):
    return event["type"], name_of(event["object"])


async def create_many(client, count, prefix="c", **data):
    return await asyncio.gather(
        *(client.create(CONFIG_MAPS, config_map(f"{prefix}{n:04}", **data)) for n in range(count))
    )


@pytest.mark.parametrize("scope", ["", "/namespaces/default"])
async def test_a_watch_skips_headless_services(client, http, scope):
    since, key = (await client.list(SERVICES)).revision, Key("default", "a")
    path = f"/api/v1{scope}/services?fieldSelector=spec.clusterIP!=None&resourceVersion={since}"
    async with http.watch(path) as live:
        await client.create(SERVICES, service("a", clusterIP="None"))
        await client.patch(SERVICES, key, {"spec": {"type": "ExternalName", "externalName": "example.com"}})
        headless = await client.patch(SERVICES, key, {"spec": {"type": "ClusterIP", "clusterIP": "None"}})
        await client.delete(SERVICES, key)
        await client.create(SERVICES, service("b"))
        events = [await live() for _ in range(3)]
    assert list(map(brief, events)) == [("ADDED", "a"), ("DELETED", "a"), ("ADDED", "b")]
    left = events[1]["object"]
    assert (left["spec"]["type"], resource_version_of(left)) == (
        "ExternalName",
        resource_version_of(headless),
    )
    async with http.watch(path) as replayed:
        assert [await replayed() for _ in range(3)] == events


async def test_a_namespaced_watch_sees_objects_whose_body_named_no_namespace(client, http):
    await client.create(NAMESPACES, named("other"))
    async with http.watch(MAPS) as read:
        await http("POST", "/api/v1/namespaces/other/configmaps", {"metadata": {"name": "theirs"}})
        await http("POST", MAPS, {"metadata": {"name": "ours"}})
        assert brief(await read()) == ("ADDED", "ours")


async def test_initial_events_end_in_a_bookmark_and_writes_meanwhile_follow_it(client, http):
    before = await create_many(client, 300, a="x" * 5000)
    query = (
        "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&resourceVersion=1"
    )
    async with http.watch(f"{MAPS}?{query}") as read:
        after = await create_many(client, 20, "d")
        events = [await read() for _ in range(321)]
    bookmark = events.pop(300)
    assert [event["object"] for event in events] == before + after
    assert bookmark["type"] == "BOOKMARK"
    assert bookmark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}
    assert resource_version_of(bookmark["object"]) == resource_version_of(before[-1])


async def test_a_quiet_watcher_gets_bookmarks(client, http, monkeypatch):
    monkeypatch.setattr(http_watcher, "BOOKMARK_SECONDS", 0.01)
    async with http.watch(f"{MAPS}?allowWatchBookmarks=true") as read:
        elsewhere = resource_version_of(await client.create(SERVICES, service("a")))
        while resource_version_of((event := await read())["object"]) < elsewhere:
            pass
    assert (event["type"], event["object"]["kind"]) == ("BOOKMARK", "ConfigMap")


async def test_a_watch_ends_cleanly_at_its_timeout(http):
    async with http.watch(f"{MAPS}?timeoutSeconds=1&allowWatchBookmarks=true") as read:
        assert ((await read())["type"], await read()) == ("BOOKMARK", None)
    assert (await http("GET", MAPS))[0] == 200


async def test_revisions_outside_the_history_are_gone(client, http):
    first, *_ = await create_many(client, HISTORY_CHANGES + 2)
    for revision in (resource_version_of(first), 10**9):
        async with http.watch(f"{MAPS}?resourceVersion={revision}") as read:
            event = await read()
            assert (event["type"], event["object"]["code"], await read()) == ("ERROR", 410, None)
    assert (
        await http("GET", f"{MAPS}?resourceVersion={resource_version_of(first)}&resourceVersionMatch=Exact")
    )[0] == 410
    assert (await http("GET", f"{MAPS}?resourceVersion={10**9}"))[0] == 504


async def test_each_of_many_watchers_gets_every_event_in_its_own_format(client, http):
    async with AsyncExitStack() as stack:
        plain = [await stack.enter_async_context(http.watch(MAPS)) for _ in range(70)]
        table = await stack.enter_async_context(http.watch(MAPS, Accept=TABLE))
        made = [await client.create(CONFIG_MAPS, config_map(name)) for name in "abc"]
        for read in plain:
            assert [(await read())["object"] for _ in made] == made
        assert [(await table())["object"]["rows"][0]["cells"][0] for _ in made] == ["a", "b", "c"]
    await eventually(lambda: not client.store.caches[CONFIG_MAPS.id].watchers.groups())


async def test_a_watcher_that_stops_reading_is_disconnected_and_harms_nobody(client, http):
    def stall():
        plain = socket.create_connection(("127.0.0.1", urlsplit(http.served.url).port))
        stalled = http.tls.wrap_socket(plain, server_hostname="localhost")
        stalled.sendall(
            f"GET {MAPS}?watch=1 HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {http.token}\r\n\r\n".encode()
        )
        assert stalled.recv(4096).startswith(b"HTTP/1.1 200")
        return stalled

    await client.create(CONFIG_MAPS, config_map("a", bulk="x" * 100_000))
    with await asyncio.to_thread(stall):
        async with http.watch(MAPS) as read:
            await read()
            for number in range(300):
                changed = await client.patch(CONFIG_MAPS, Key("default", "a"), {"data": {"n": str(number)}})
                assert (await read())["object"] == changed
        assert "apiserver_terminated_watchers_total 1.0" in (await http("GET", "/metrics"))[1]


@pytest.mark.parametrize("lists_in_between", [0, 9])  # enough to push the first out of memory
async def test_pages_show_one_revision(client, http, lists_in_between):
    made = await create_many(client, 5)
    _, page = await http("GET", f"{MAPS}?limit=2")
    assert page["metadata"]["remainingItemCount"] == 3
    await client.delete(CONFIG_MAPS, Key("default", "c0003"))
    await client.patch(CONFIG_MAPS, Key("default", "c0004"), {"data": {"x": "y"}})
    await client.create(CONFIG_MAPS, config_map("z"))
    for number in range(lists_in_between):
        await http("GET", f"{MAPS}?limit=1&labelSelector=!k{number}")
    items = page["items"]
    while token := page["metadata"].get("continue"):
        _, page = await http("GET", f"{MAPS}?limit=2&continue={token}")
        items += page["items"]
    assert (items, int(page["metadata"]["resourceVersion"])) == (made, resource_version_of(made[-1]))


async def test_a_long_list_arrives_whole_in_batches(client, http):
    made = await create_many(client, 500, a="x" * 2000)
    async with http.open("GET", MAPS) as response:
        assert response.headers["Transfer-Encoding"] == "chunked"
        assert (await response.json())["items"] == made
    assert [row["cells"][0] for row in (await http("GET", MAPS, Accept=TABLE))[1]["rows"]] == list(
        map(name_of, made)
    )


async def test_an_idle_watch_holds_no_task_and_is_forgotten_when_its_client_leaves(client, http):
    watchers, before = client.store.caches[CONFIG_MAPS.id].watchers, asyncio.all_tasks()
    async with http.watch(f"{MAPS}?allowWatchBookmarks=true&timeoutSeconds=600") as read:
        await client.create(CONFIG_MAPS, config_map("a"))
        assert brief(await read()) == ("ADDED", "a")
        await eventually(lambda: asyncio.all_tasks() <= before)
        assert len(watchers.groups()) == 1
    await eventually(lambda: not watchers.groups())
