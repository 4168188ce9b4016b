import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.columns import duration
from covey.api.objects import format_time
from covey.api.resources import BUILT_IN, PODS, Resource
from covey.apiserver.tables import table_of
from covey.apiserver.tables.jsonpath import find

NOW = 1_000_000


def row(resource, obj):
    table = table_of(resource, [{"metadata": {"name": "x"}, **obj}], NOW, "None")
    names = [column["name"] for column in table["columnDefinitions"]]
    return dict(zip(names, table["rows"][0]["cells"], strict=True))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-5, "<invalid>"),
        (-1, "0s"),
        (119, "119s"),
        (120, "2m"),
        (310, "5m10s"),
        (7200, "120m"),
        (11_000, "3h3m"),
        (100_000, "27h"),
        (200_000, "2d7h"),
        (86400 * 800, "2y70d"),
    ],
)
def test_duration(seconds, text):
    assert duration(seconds) == text


RUNNING = {"state": {"running": {}}, "ready": True, "started": True}
DONE = {"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}
STARTING = {"state": {"waiting": {"reason": "PodInitializing"}}}
CRASHING = {
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "restartCount": 3,
    "lastState": {"terminated": {"exitCode": 1, "finishedAt": format_time(NOW - 20)}},
}


@pytest.mark.parametrize(
    ("init", "sidecar", "main", "shown"),
    [
        (DONE, RUNNING, RUNNING, ("2/2", "Running", "0")),
        (RUNNING, STARTING, STARTING, ("0/2", "Init:0/2", "0")),
        (CRASHING, STARTING, STARTING, ("0/2", "Init:CrashLoopBackOff", "3 (20s ago)")),
        (DONE, RUNNING, CRASHING, ("1/2", "CrashLoopBackOff", "3 (20s ago)")),
        (DONE, DONE, DONE, ("0/2", "Completed", "0")),
        (DONE, RUNNING, {"state": {"terminated": {"exitCode": 7}}}, ("1/2", "ExitCode:7", "0")),
    ],
)
def test_pod_row(init, sidecar, main, shown):
    spec = {
        "initContainers": [{"name": "init"}, {"name": "side", "restartPolicy": "Always"}],
        "containers": [{"name": "main"}],
    }
    status = {
        "phase": "Running",
        "initContainerStatuses": [{"name": "init", **init}, {"name": "side", **sidecar}],
        "containerStatuses": [{"name": "main", **main}],
    }
    cells = row(PODS, {"spec": spec, "status": status})
    assert (cells["Ready"], cells["Status"], cells["Restarts"]) == shown


def test_gated_and_terminating_pods():
    gated = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}
    assert row(PODS, {"status": gated})["Status"] == "SchedulingGated"
    assert row(PODS, {"metadata": {"deletionTimestamp": format_time(NOW)}})["Status"] == "Terminating"


@pytest.mark.parametrize("resource", BUILT_IN, ids=lambda resource: resource.id)
def test_every_kind_prints_an_object_that_has_only_a_name(resource):
    assert row(resource, {})["Name"] == "x"


WIDGET = {
    "spec": {"size": 3, "a.b": "dotted", "tags": ["p", "q"], "since": format_time(NOW - 5)},
    "status": {
        "conditions": [{"type": "A", "status": "False", "n": 1}, {"type": "B", "status": "True", "n": 2}]
    },
}


@pytest.mark.parametrize(
    ("path", "kind", "cell"),
    [
        (".spec.size", "integer", 3),
        (".spec.size", "string", "3"),
        (".spec.size", "boolean", None),
        (".spec.missing", "string", None),
        (".spec.since", "date", "5s"),
        (r".spec.a\.b", "string", "dotted"),
        (".spec['a.b']", "string", "dotted"),
        (".spec.tags", "string", '["p","q"]'),
        (".spec.tags[*]", "string", "p"),
        (".spec.tags[-1]", "string", "q"),
        (".spec.tags[-1:]", "string", "q"),
        ('.status.conditions[?(@.type=="B")].status', "string", "True"),
        (".status.conditions[?(@.type == 'B')].status", "string", "True"),
        (".status.conditions[?(@.n>1)].type", "string", "B"),
        ("..size", "integer", None),
    ],
)
def test_printer_column(path, kind, cell):
    version = {"additionalPrinterColumns": [{"name": "C", "type": kind, "jsonPath": path}]}
    assert row(Resource("a.b", "v1", "Widget", "widgets", custom=version), WIDGET) == {"Name": "x", "C": cell}


tokens = [
    ".spec",
    ".status.conditions",
    ".type",
    "[?(@",
    ")]",
    "['']",
    "==",
    "<",
    "1",
    "[0]",
    *"[]'\"\\.:*- ",
]


@given(st.lists(st.sampled_from(tokens), max_size=8).map("".join))
def test_any_path_selects_only_what_is_there(path):
    assert all(repr(value) in repr(WIDGET) for value in find(path, WIDGET))
