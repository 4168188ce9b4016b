"""Each way to be stuck, with real pods, and what `why` says of it."""

import io
import json

import pytest
from rich.console import Console

from covey import Cluster
from covey.cli.common.status_table import render_within_height
from tests.support.command import covey
from tests.support.manifests import IDLE, SERVE, container, pod, probe, service, stateful_set
from tests.support.waiting import until

NEVER = probe(exec={"command": ["sh", "-c", "echo no quorum yet; exit 1"]})
CRASH = ["sh", "-c", r"echo opening; printf '[red]disk\033[2J is full\n' >&2; exit 3"]
MOUNT_ABSENT = {"volumes": [{"name": "settings", "configMap": {"name": "absent"}}]}


def burst(obj, value):
    return {**obj, "metadata": {**obj["metadata"], "annotations": {"covey/burst": value}}}


GROUPS = {
    "apiVersion": "leaderworkerset.x-k8s.io/v1",
    "kind": "LeaderWorkerSet",
    "metadata": {"name": "model"},
    "spec": {
        "replicas": 2,
        "leaderWorkerTemplate": {
            "size": 2,
            "leaderTemplate": {"spec": {"containers": [container()]}},
            "workerTemplate": {
                "spec": {"containers": [container(resources={"limits": {"example.com/gpu": 1}})]}
            },
        },
    },
}
EXCLUSIVE = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "example.com/pool"}
STUCK = [
    {**GROUPS, "metadata": {"name": "pooled", "annotations": EXCLUSIVE}},
    stateful_set("ordered", 3, readinessProbe=NEVER),
    service("ordered", clusterIP="None"),
    burst(stateful_set("wide", 5, pod_spec={"nodeSelector": {"disk": "ssd"}}), "2"),
    burst(GROUPS, "1"),
    stateful_set("lone", 1, spec={"serviceName": ""}),
    stateful_set("early", 1),
    pod("crasher", CRASH),
    pod("unconfigured", envFrom=[{"configMapRef": {"name": "settings"}}]),
    pod("unmounted", spec=MOUNT_ABSENT, volumeMounts=[{"name": "settings", "mountPath": "/settings"}]),
    pod("imageless", image="example.test/absent:1", imagePullPolicy="Never"),
    pod("commandless", ["no-such-program"]),
    pod(
        "initialising",
        spec={"initContainers": [{**container(["sh", "-c", "echo waiting; sleep 600"]), "name": "i"}]},
    ),
    pod("hooked", lifecycle={"postStart": {"httpGet": {"port": 81}}}),
    pod("slow-hook", lifecycle={"postStart": {"exec": {"command": IDLE}}}),
    stateful_set("anonymous", 1, pod_spec={"serviceAccountName": "runner"}),
    pod("not-tls", SERVE, readinessProbe=probe(httpGet={"port": 8080, "scheme": "HTTPS"})),
    pod(
        "pair",
        spec={
            "containers": [
                container(name="first", readinessProbe=NEVER),
                container(name="second", readinessProbe=probe(tcpSocket={"port": 81})),
            ]
        },
    ),
    pod("api", labels={"app": "api"}, ports=[{"name": "http", "containerPort": 80}]),
    service("typo", "apy"),
    service("misnamed", "api", port={"targetPort": "web"}),
    service("misnumbered", "api"),
]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(offline=True, fast_probes=True) as cluster:
        cluster.apply(*STUCK)
        yield cluster


def says(cluster, name, *phrases):
    """The phrases come in order, from the object down to the cause."""
    rest = answer = cluster.why(name)
    for phrase in phrases:
        assert phrase in rest, answer
        rest = rest.partition(phrase)[2]
    return True


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        (
            "sts/ordered",
            ["0/3 pods", "until ordered-0 is available", "readiness probe", "no quorum yet", "-> make"],
        ),
        (
            "ordered-0",
            ["no DNS name: only ready pods get one", "publishNotReadyAddresses on Service ordered"],
        ),
        ("statefulset/wide", ["covey/burst is 2", "likewise wide-1", "fits on no node", "-> label a node"]),
        (
            "lws/model",
            ["model-1 cannot start", "pod/model-0-1", "Insufficient example.com/gpu", "-> apply a Node"],
        ),
        ("lws/pooled", ["fits on no node", "-> no node has the label example.com/pool"]),
        ("lone-0", ["is ready", "no DNS name: its StatefulSet has no serviceName"]),
        ("early-0", ["there is no Service early", "-> create a headless Service early"]),
        ("crasher", ["exited with code 3", "| opening", "is full", "`covey logs crasher"]),
        ("unconfigured", ['configmap "settings" not found', "-> create the configmap settings"]),
        ("unmounted", ['configmap "absent" not found', "-> create the configmap absent"]),
        ("imageless", ["ErrImageNeverPull", "example.test/absent:1", "covey image load"]),
        ("commandless", ["no-such-program", "-> correct"]),
        ("initialising", ["container i has not finished", "| waiting"]),
        ("hooked", ["PostStart hook of container app failed", "connection refused"]),
        ("slow-hook", ["waits for its postStart hook"]),
        ("sts/anonymous", ["-> create the serviceaccount runner"]),
        ("not-tls", ["does that port serve HTTPS?"]),
        ("pair", ["container first", "no quorum yet", "container second", "refused", "not on loopback"]),
        ("service/kubernetes", ["leads to the cluster's API server"]),
        ("service/typo", ["no pod matches its selector app=apy", "but api has app=api"]),
        ("svc/misnamed", ["api has no port of that name", "http 80/TCP"]),
        ("service/misnumbered", ["1 ready endpoint", "targets 8080/TCP, but the pods declare: http 80/TCP"]),
        ("service/ordered", ["no ready endpoints", "pod/ordered-0 is not ready", "no quorum yet"]),
    ],
)
def test_why_reaches_the_cause(cluster, name, phrases):
    until(lambda: says(cluster, name, *phrases))


def test_a_stuck_rollout_names_the_pod_to_delete(cluster):
    good = stateful_set("rolling", 2, IDLE)
    cluster.apply(good)
    cluster.wait("sts/rolling")
    cluster.apply(stateful_set("rolling", 2, readinessProbe=NEVER))
    until(lambda: says(cluster, "sts/rolling", "the rollout waits for rolling-1", "no quorum yet"))
    cluster.apply(good)
    until(lambda: says(cluster, "sts/rolling", "older template", "delete pod rolling-1"))
    cluster.delete("rolling-1")
    cluster.wait("sts/rolling")
    assert cluster.why("sts/rolling") == "statefulset/rolling is ready: 2/2 pods ready"


def test_a_wait_that_times_out_says_why(cluster):
    with pytest.raises(TimeoutError, match=r"(?s)not ready after 0.2 s:\nstatefulset/wide.*fits on no node"):
        cluster.wait("sts/wide", timeout=0.2)


def test_a_wait_in_an_impossible_namespace_ends(cluster):
    with pytest.raises(cluster.Error, match="not the name of a namespace"):
        cluster.wait(namespace="..")


def test_a_pods_output_is_never_terminal_markup(cluster):
    until(lambda: says(cluster, "crasher", "is full"))
    until(lambda: r"[red]disk\x1b[2J is full" in covey("why", "crasher", "--dir", cluster.dir).stdout)
    until(lambda: r"crasher | [red]disk\x1b[2J is full" in covey("logs", "--dir", cluster.dir).stdout)
    tree = json.loads(covey("why", "crasher", "-o", "json", "--dir", cluster.dir).stdout)
    assert tree["text"].startswith("pod/crasher is")


def test_status_shows_what_is_wrong_with_each_pod(cluster):
    until(lambda: says(cluster, "sts/wide", "fits on no node"))
    shown = covey("status", "--dir", cluster.dir).stdout
    assert all(
        text in shown for text in ("zone-a", "(no node)", "○ wide-0 Unschedulable", "group 0", "● lone-0")
    )
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("name", "message"),
    [("sts/order", "did you mean ordered"), ("statefulsit/ordered", "did you mean statefulset")],
)
def test_an_unknown_object_lists_near_names(cluster, name, message):
    with pytest.raises(Cluster.Error, match=message):
        cluster.why(name)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("logs ordere", ["ordered-0"]),
        ("why sts/lo", ["sts/lone"]),
        ("forward service/ty", ["service/typo"]),
        ("fault node-down node-1", ["node-1"]),
        ("route api mis", ["misnamed", "misnumbered"]),
    ],
)
def test_the_shell_completes_names(cluster, line, offered):
    shell = {"_COVEY_COMPLETE": "complete_bash", "COMP_WORDS": f"covey {line}", "COVEY_DIR": str(cluster.dir)}
    assert covey(env={**shell, "COMP_CWORD": str(len(line.split()))}).stdout.split() == offered


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("logs -c frist", 1, "did you mean first"),
        ("logs -n a/b", 1, "'a/b' is not the name of a namespace"),
        ("logs sts/wide", 0, "No container has started"),
        ("fault kill imageless", 0, "no process was running"),
        ("exec api", 2, "Usage: covey exec [OPTIONS] POD|KIND/NAME -- COMMAND...\n"),
        ("apply --wait --timeout 1m30s -f absent.yaml", 1, "does not exist"),
        ("apply --timeout 0 -f absent.yaml", 2, "no effect without --wait"),
        ("up --detach --timeout 30", 2, "no effect without --wait"),
        ("forward api 80:0", 2, "is not PORT, LOCAL:PORT or :PORT"),
        ("apply --timeout 1d -f absent.yaml", 2, "is not a time"),
    ],
)
def test_a_command_that_can_do_nothing_says_so(cluster, line, code, message):
    done = covey(*line.split(), "--dir", cluster.dir, code=code)
    assert message in done.stdout + done.stderr


def test_a_picture_too_tall_for_its_terminal_keeps_its_faults(cluster):
    with cluster.faults.pause("api") as fault:
        view = json.loads(covey("status", "-o", "json", "--dir", cluster.dir).stdout)
    console = Console(width=200, file=io.StringIO())
    console.print(render_within_height(console, view, 6))
    lines = console.file.getvalue().splitlines()
    assert (len(lines), lines[-1]) == (6, f"fault: pause api ({fault.id})")
    assert "more lines in `covey status`" in lines[-2]
