"""The steps of a scenario that assert something. They run once the cluster has settled."""

import pytest

from covey.api import lws_labels
from covey.api.errors import Invalid
from covey.api.objects import annotations_of, dig, is_controlled_by, labels_of, name_of
from covey.api.pods import is_ready
from covey.api.resources import CONTROLLER_REVISIONS, EVENTS, LEADER_WORKER_SETS, PODS, SERVICES
from covey.api.well_known import LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX, SUBDOMAIN
from tests.controllers.leaderworkerset.upstream_scenarios.cluster import X
from tests.support.waiting import eventually

AVAILABLE = {"Available": "All replicas are ready"}
PROGRESSING = {"Progressing": "Replicas are progressing"}
UPDATING = {**PROGRESSING, "UpdateInProgress": "Rolling Upgrade is in progress"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TPU_VARIABLES = {
    "TPU_WORKER_HOSTNAMES",
    "TPU_WORKER_ID",
    "TPU_NAME",
    "TPU_PROCESS_ADDRESSES",
    "TPU_PROCESS_PORT",
}


def groups(letters, conditions=UPDATING):
    """One letter for each group: A is ready and u is not; O and o are the same, from an older template.

    The status must count them, and exactly these conditions must be true.
    """

    async def step(cluster):
        x = cluster.all(LEADER_WORKER_SETS)["x"]
        found = [cluster.group(index) for index in range(len(letters))]
        assert sum(map(len, found)) == len(cluster.all(PODS))
        assert "".join(_letter(x, index, pods) for index, pods in enumerate(found)) == letters
        for field, counted in {"replicas": "AuOo", "readyReplicas": "AO", "updatedReplicas": "Au"}.items():
            assert x["status"].get(field, 0) == sum(letter in counted for letter in letters), field
        assert {
            c["type"]: c["message"] for c in x["status"]["conditions"] if c["status"] == "True"
        } == conditions

    return step


def rolled_out(replicas):
    return groups("A" * replicas, AVAILABLE)


def _letter(x, index, pods):
    """Also checks that the group is whole, and that its pods are labelled as its members."""
    leader, *workers = pods
    assert is_controlled_by(leader, x)
    for worker_index, pod in enumerate(pods):
        place = {LWS_NAME: "x", LWS_GROUP_INDEX: str(index), LWS_WORKER_INDEX: str(worker_index)}
        shared = {label: labels_of(leader)[label] for label in (lws_labels.GROUP_KEY, lws_labels.REVISION)}
        assert labels_of(pod).items() >= (place | shared).items()
        assert annotations_of(pod)[lws_labels.SIZE] == str(len(pods))
    for worker in workers:
        assert is_controlled_by(worker, leader)
        assert annotations_of(worker)[lws_labels.LEADER_NAME] == name_of(leader)
    wanted = x["spec"]["leaderWorkerTemplate"]
    templates = [wanted.get("leaderTemplate", wanted["workerTemplate"])]
    templates += [wanted["workerTemplate"]] * (wanted["size"] - 1)
    subdomain = "x" if x["spec"]["networkConfig"]["subdomainPolicy"] == "Shared" else name_of(leader)
    built = [(labels_of(pod)["app"], labels_of(pod)["version"], pod["spec"]["subdomain"]) for pod in pods]
    updated = built == [(labels_of(each)["app"], labels_of(each)["version"], subdomain) for each in templates]
    return ("Au" if updated else "Oo")[not all(map(is_ready, pods))]


def pods(names):
    async def step(cluster):
        assert list(cluster.all(PODS)) == names.split()

    return step


def lives(count, names):
    """So many pods have had each of these names, and the last of them exists."""

    async def step(cluster):
        assert {name: len(cluster.lives[name]) for name in names.split()} == dict.fromkeys(
            names.split(), count
        )
        assert cluster.all(PODS).keys() >= set(names.split())

    return step


def services(names):
    async def step(cluster):
        assert list(cluster.all(SERVICES)) == names.split()
        owners = cluster.all(PODS) | cluster.all(LEADER_WORKER_SETS)
        for name, service in cluster.all(SERVICES).items():
            set_name, _, index = name.partition("-")
            selector = {LWS_NAME: set_name, SUBDOMAIN: name} | ({LWS_GROUP_INDEX: index} if index else {})
            spec = service["spec"]
            assert (spec["clusterIP"], spec["publishNotReadyAddresses"], spec["selector"]) == (
                "None",
                True,
                selector,
            )
            assert is_controlled_by(service, owners[name])

    return step


def count(resource, number):
    async def step(cluster):
        assert len((await cluster.client.list(resource)).items) == number

    return step


def revisions(number):
    return count(CONTROLLER_REVISIONS, number)


def event(reason, message):
    async def step(cluster):
        async def recorded():
            events = (await cluster.client.list(EVENTS)).items
            assert ("Normal", reason, message) in [(e["type"], e["reason"], e["message"]) for e in events]
            return True

        await eventually(recorded, timeout=10)

    return step


def scale_reads(replicas):
    async def step(cluster):
        scale = await cluster.client.get(LEADER_WORKER_SETS, X, "scale")
        assert scale["spec"] == {"replicas": replicas}
        assert scale["status"] == {"replicas": replicas, "selector": f"{LWS_NAME}=x,{LWS_WORKER_INDEX}=0"}

    return step


def stored(path, value):
    async def step(cluster):
        assert dig(await cluster.client.get(LEADER_WORKER_SETS, X), "spec", *path.split(".")) == value

    return step


def refused(write, message):
    async def step(cluster):
        with pytest.raises(Invalid) as refusal:
            await write(cluster)
        assert message in refusal.value.message

    return step


def marked(name, labels=(), annotations=()):
    """The pod has these labels and annotations. None means that it has no such key."""

    async def step(cluster):
        pod = cluster.all(PODS)[name]
        assert {key: labels_of(pod).get(key) for key in labels} == dict(labels)
        assert {key: annotations_of(pod).get(key) for key in annotations} == dict(annotations)

    return step


def untouched(manifest):
    async def step(cluster):
        [pod] = cluster.all(PODS).values()
        assert (labels_of(pod), annotations_of(pod)) == (labels_of(manifest), {})
        assert not any(container.get("env") for container in pod["spec"]["containers"])

    return step


def variables_begin(name, **expected):
    async def step(cluster):
        spec = cluster.all(PODS)[name]["spec"]
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            assert list(_variables(container).items())[: len(expected)] == list(expected.items())

    return step


def tpu_slice(name, hosts, *ids):
    """The pod's TPU containers have these worker ids, and its other containers have no TPU variable."""

    async def step(cluster):
        ports = [str(8476 + i) for i in range(len(ids))]
        processes = [(host, port) for host in hosts.split() for port in ports]
        expected = [
            {
                "TPU_WORKER_HOSTNAMES": ",".join(host for host, _ in processes),
                "TPU_PROCESS_ADDRESSES": ",".join(map(":".join, processes)),
                "TPU_NAME": "-".join(name.split("-")[:2]),
                "TPU_WORKER_ID": str(worker_id),
                "TPU_PROCESS_PORT": port,
            }
            for worker_id, port in zip(ids, ports, strict=True)
        ]
        containers = map(_variables, cluster.all(PODS)[name]["spec"]["containers"])
        given = [{key: each[key] for key in each.keys() & _TPU_VARIABLES} for each in containers]
        assert list(filter(None, given)) == expected

    return step


def no_tpus(name):
    return tpu_slice(name, "")


def exclusive(name, terms, given=()):
    """After the `given` affinity and anti-affinity terms, the pod has one of each by {topology: label}."""

    async def step(cluster):
        pod = cluster.all(PODS)[name]
        near, far = list(given), list(given)
        for topology, label in terms.items():
            ours = {"key": label, "values": [labels_of(pod)[label]]}
            near.append(term(topology, {**ours, "operator": "In"}))
            far.append(term(topology, {"key": label, "operator": "Exists"}, {**ours, "operator": "NotIn"}))
        assert dig(pod, "spec", "affinity", "podAffinity", REQUIRED, default=[]) == near
        assert dig(pod, "spec", "affinity", "podAntiAffinity", REQUIRED, default=[]) == far

    return step


def term(topology, *expressions):
    return {"topologyKey": topology, "labelSelector": {"matchExpressions": list(expressions)}}


def _variables(container):
    return {variable["name"]: variable["value"] for variable in container.get("env", ())}
