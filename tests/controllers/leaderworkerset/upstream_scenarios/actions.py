"""The steps of a scenario that change something. A step is an async function of the cluster."""

from covey.api.objects import Key, labels_of
from covey.api.pods import is_ready
from covey.api.resources import LEADER_WORKER_SETS, PODS
from covey.api.verbs import Propagation
from covey.api.well_known import LWS_GROUP_INDEX
from tests.controllers.common.sets.fake_cluster import merged
from tests.controllers.leaderworkerset.upstream_scenarios.cluster import X
from tests.support.set_manifests import lws, template


def group(**fields):
    return {"leaderWorkerTemplate": fields}


def rolling(**fields):
    return {"rolloutStrategy": {"rollingUpdateConfiguration": fields}}


def subdomains(policy):
    return {"networkConfig": {"subdomainPolicy": policy}}


def with_tpus(containers=1, plain=0):
    pod = template()
    [main] = pod["spec"]["containers"]
    tpus = [
        {**main, "name": f"tpu-{i}", "resources": {"limits": {"google.com/tpu": 4}}}
        for i in range(containers)
    ]
    return merged(pod, {"spec": {"containers": [*tpus, *[main] * plain]}})


def create(name="x", replicas=2, size=2, **more):
    """Takes the arguments of `lws`. A field that is None is left out."""
    manifest = merged({}, lws(name, replicas, size, **{"leaderTemplate": template(app="leader"), **more}))
    return lambda cluster: cluster.client.create(LEADER_WORKER_SETS, manifest)


def edit(spec=(), **more):
    return lambda cluster: cluster.client.patch(LEADER_WORKER_SETS, X, {"spec": {**dict(spec), **more}})


def new_workers(version="2", **spec):
    return edit(group(workerTemplate=template(version)), **spec)


def scale_as_an_autoscaler(replicas):
    scale = {"metadata": {"name": X.name, "namespace": X.namespace}, "spec": {"replicas": replicas}}
    return lambda cluster: cluster.client.update(LEADER_WORKER_SETS, scale, "scale")


def delete(name, resource=PODS, propagation=Propagation.BACKGROUND):
    return lambda cluster: cluster.client.delete(resource, Key("default", name), propagation=propagation)


def delete_all(resource):
    async def step(cluster):
        for name in cluster.all(resource):
            await delete(name, resource)(cluster)

    return step


def create_plain_pod(pod):
    manifest = merged(pod, {"metadata": {"name": "x-9", "namespace": "default"}})
    return lambda cluster: cluster.client.create(PODS, manifest)


def schedule(name):
    return lambda cluster: cluster.bind(cluster.all(PODS)[name])


def report(*names, ready):
    return lambda cluster: cluster.report([cluster.all(PODS)[name] for name in names], ready=ready)


def ready(*groups):
    """Makes these groups ready, one after the other."""

    async def step(cluster):
        for index in groups:
            await cluster.report(cluster.group(index), ready=True)

    return step


async def all_ready(cluster):
    """Makes the highest unready group ready, until there is none."""
    for _ in range(50):
        if not (unready := [pod for pod in cluster.all(PODS).values() if not is_ready(pod)]):
            return
        await ready(max(int(labels_of(pod)[LWS_GROUP_INDEX]) for pod in unready))(cluster)
    raise AssertionError("pods keep coming")


def available(**manifest):
    async def step(cluster):
        await create(**manifest)(cluster)
        await cluster.settle()
        await all_ready(cluster)

    return step


async def clear_conditions(cluster):
    await cluster.client.patch(LEADER_WORKER_SETS, X, {"status": {"conditions": []}}, subresource="status")


async def restart_controllers(cluster):
    await cluster.stop_controllers()
    await cluster.start_controllers()
