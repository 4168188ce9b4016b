"""Compares the watch cache's indexes with a plain scan."""

from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.errors import Expired
from covey.api.objects import Key, key_of, with_metadata
from covey.api.selectors import EVERYTHING, Scope
from covey.store.changes import Change
from covey.store.watch_cache import (
    HISTORY_BYTES,
    HISTORY_CHANGES,
    HISTORY_SECONDS,
    MIN_HISTORY_CHANGES,
    WatchCache,
)

LABEL_TERMS = ["a=1", "a=2", "a=", "a!=1", "a in (1,2)", "a notin (1,2)", "a", "!a", "b=1", "!b", "b>1"]
FIELD_TERMS = [
    "spec.clusterIP!=None", "spec.clusterIP=None", "spec.clusterIP=", "spec.clusterIP=10.96.0.5",
    "metadata.name=x", "metadata.name!=x", "metadata.namespace=m", "metadata.namespace!=m",
]  # fmt: skip


def selectors(terms):
    return st.lists(st.sampled_from(terms), max_size=2).map(",".join)


scopes = st.builds(
    Scope.parse, st.sampled_from(["", "m", "n"]), selectors(LABEL_TERMS), selectors(FIELD_TERMS)
)
labels = st.dictionaries(st.sampled_from("ab"), st.sampled_from(["1", "2", ""]))
keys = st.builds(Key, st.sampled_from("mn"), st.sampled_from("xy"))
writes = st.tuples(keys, st.none() | st.tuples(labels, st.sampled_from(["None", "10.96.0.5", None])))


class RecordingWatcher:
    def __init__(self):
        self.seen = []

    def deliver(self, event):
        self.seen.append((event.kind, event.obj))


class Writer:
    def __init__(self):
        self.cache, self.revision = WatchCache(history_start=0), 0

    def write(self, key, content, size=0, at=0):
        old, new = self.cache.get(key), None
        if content is None and old is None:
            return None
        self.revision += 1
        if content is not None:
            meta = {**key._asdict(), "labels": content[0], "resourceVersion": str(self.revision)}
            new = {"metadata": meta, "spec": {"clusterIP": content[1]}}
        change = Change("services", key, self.revision, old, new, size, at)
        self.cache.publish(change)
        return change


def by_scan(scope, change):
    before, now = (obj is not None and scope.matches(obj) for obj in (change.old, change.new))
    if now:
        return [("MODIFIED" if before else "ADDED", change.new)]
    return [("DELETED", with_metadata(change.old, resourceVersion=str(change.revision)))] if before else []


@given(st.lists(scopes, min_size=4, max_size=12), st.lists(writes, min_size=4, max_size=20))
def test_indexed_delivery_equals_testing_every_watcher(watched, steps):
    writer, watchers = Writer(), [(scope, RecordingWatcher()) for scope in watched * 2]
    with ExitStack() as stack:
        for scope, watcher in watchers:
            stack.enter_context(writer.cache.watching(scope, watcher))
        changes = [change for step in steps if (change := writer.write(*step))]
    for scope, watcher in watchers:
        assert watcher.seen == [event for change in changes for event in by_scan(scope, change)]
        assert [(event.kind, event.obj) for event in writer.cache.replay(scope, 0)] == watcher.seen
    assert writer.cache.watchers.groups() == []


@given(st.lists(scopes, min_size=3, max_size=6), st.lists(writes, min_size=4, max_size=20))
def test_indexed_lists_equal_a_scan_now_and_in_the_past(listed, steps):
    writer, past = Writer(), {}
    for step in steps:
        writer.write(*step)
        for scope in listed:
            past[scope, writer.revision] = sorted(
                filter(scope.matches, writer.cache.objects.values()), key=key_of
            )
            assert writer.cache.select(scope) == past[scope, writer.revision]
    for (scope, revision), expected in past.items():
        assert writer.cache.select(scope, at=revision) == expected


class CountingScope(Scope):
    tests = 0

    def matches(self, obj):
        CountingScope.tests += 1
        return Scope.matches(self, obj)


def test_an_event_costs_one_test_for_each_selector_that_could_match():
    writer, routable = Writer(), [RecordingWatcher() for _ in range(1000)]
    with ExitStack() as stack:
        for number, watcher in enumerate(routable):
            for scope, receiver in (
                (CountingScope.parse(fields="spec.clusterIP!=None"), watcher),
                (CountingScope.parse(fields=f"metadata.name=s{number}"), RecordingWatcher()),
                (CountingScope.parse(labels=f"a=v{number}"), RecordingWatcher()),
                (CountingScope.parse(namespace=f"n{number}"), RecordingWatcher()),
            ):
                stack.enter_context(writer.cache.watching(scope, receiver))
        CountingScope.tests = 0
        writer.write(Key("m", "headless"), ({}, "None"))
        assert CountingScope.tests == 1
        writer.write(Key("n7", "s7"), ({"a": "v7"}, "10.96.0.5"))
        assert CountingScope.tests == 1 + 4
    assert {len(watcher.seen) for watcher in routable} == {1}


@pytest.mark.parametrize(
    "selector",
    [
        {"fields": "spec.clusterIP!=None"},
        {"fields": "spec.clusterIP!=None", "namespace": "m"},
        {"labels": "a=1"},
        {"labels": "a,!b"},
    ],
)
def test_a_selected_list_tests_only_what_it_returns(selector):
    writer = Writer()
    for number in range(1000):
        writer.write(
            Key("m", f"s{number}"), ({"a": "1"}, f"10.96.1.{number}") if number < 3 else ({}, "None")
        )
    for number in range(40):  # more label keys than there are indexes
        assert writer.cache.select(Scope.parse(labels=f"other{number}=1")) == []
    CountingScope.tests = 0
    assert len(writer.cache.select(CountingScope.parse(**selector))) == CountingScope.tests == 3


@pytest.mark.parametrize(
    ("size", "seconds_apart", "kept"),
    [
        (1, 0, HISTORY_CHANGES),
        (HISTORY_BYTES // 4, 0, 4),
        (1, 0.5, 2 * HISTORY_SECONDS + 1),
        (1, HISTORY_SECONDS, MIN_HISTORY_CHANGES),
    ],
)
def test_history_is_bounded(size, seconds_apart, kept):
    writer = Writer()
    for number in range(kept + 5):
        writer.write(Key("m", "x"), ({}, None), size, number * seconds_apart)
    assert len(writer.cache.replay(EVERYTHING, 5)) == kept
    with pytest.raises(Expired, match="too old resource version: 4"):
        writer.cache.replay(EVERYTHING, 4)
