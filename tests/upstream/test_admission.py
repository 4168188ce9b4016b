"""The tests of webhooks, rules, policies and Pod Security again, on kube-apiserver, and some side by side."""

import json
import random
import re
import subprocess
from contextlib import suppress

import pytest

from covey.api import resources as r
from covey.api.errors import ApiError
from covey.api.verbs import PatchType
from tests.apiserver.admission import test_pod_security as pod_security
from tests.apiserver.admission import test_policies as policies
from tests.apiserver.admission.test_conversion import *  # noqa: F403
from tests.apiserver.admission.test_pod_security import *  # noqa: F403
from tests.apiserver.admission.test_policies import *  # noqa: F403
from tests.apiserver.admission.test_rules import *  # noqa: F403
from tests.apiserver.admission.test_webhooks import *  # noqa: F403
from tests.apiserver.cel.expressions import FAILING, TRUE
from tests.apiserver.objects import stateful_set
from tests.support.kubernetes import SCRIPT, kubernetes
from tests.support.waiting import eventually
from tests.support.webhooks import DRY, rule, sandbox_on


@pytest.fixture(scope="module")
def uncached_apiserver(tmp_path_factory):
    """kube-apiserver first tries a write on its cached copy. If that is stale, webhooks are called twice."""
    with kubernetes(tmp_path_factory.mktemp("admission")) as kubeconfig:
        restart = [SCRIPT, "restart", kubeconfig.parent, "kube-apiserver", "--watch-cache=false"]
        subprocess.run(restart, check=True)
        yield kubeconfig


@pytest.fixture
async def sandbox(uncached_apiserver):
    async with sandbox_on(uncached_apiserver) as made:
        yield made


@pytest.fixture
async def both(served, sandbox):
    async with sandbox_on(served.kubeconfig) as ours:
        yield ours, sandbox


async def test_the_libraries(sandbox):
    """In a policy, since a definition's rules must also pass an estimate of their cost."""

    async def warnings():
        await sandbox.create(r.SECRETS, options=DRY)
        return sandbox.warnings

    checks = ({"expression": each} for each in (*TRUE, *FAILING))
    await policies.bind(sandbox, *checks, binding={"validationActions": ["Warn"]})
    failures = [each.partition("': ")[2].partition(" resulted in")[0] for each in await eventually(warnings)]
    assert failures == [f"expression '{each}'" for each in FAILING]


async def record(sandbox):
    async def create(resource, obj, **options):
        metadata = obj["metadata"] | {"namespace": sandbox.namespace}
        return await sandbox.client.create(
            resource, obj | {"metadata": metadata}, options.get("options", sandbox.options)
        )

    seen = rule("configmaps pods/* statefulsets/*", group="*")
    for kind in (r.MUTATING_WEBHOOKS, r.VALIDATING_WEBHOOKS):
        await sandbox.install(kind, sandbox.hook(kind.singular, lambda _: {}, seen))
    client, key = sandbox.client, sandbox.key()
    await create(r.CONFIG_MAPS, {"metadata": {"generateName": "b-"}}, options=DRY)
    made = await create(r.CONFIG_MAPS, {"metadata": {"name": "a"}})
    await client.update(r.CONFIG_MAPS, made | {"data": {"a": "1"}}, options=sandbox.options)
    await sandbox.patch(r.CONFIG_MAPS, {"data": {"a": "2"}})
    await client.delete(r.CONFIG_MAPS, key)
    await sandbox.patch(
        r.CONFIG_MAPS, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}, PatchType.APPLY
    )
    await create(r.STATEFUL_SETS, stateful_set("a"))
    await sandbox.patch(r.STATEFUL_SETS, {"spec": {"replicas": 2}}, subresource="scale")
    await sandbox.patch(r.STATEFUL_SETS, {"status": {"replicas": 2}}, subresource="status")
    await sandbox.create(
        r.PODS,
        spec=pod_security.spec() | {"serviceAccountName": "default", "automountServiceAccountToken": False},
    )
    with suppress(ApiError):  # it has no node
        await client.exec(key, "c", ["ls"])
    await client.post(
        r.PODS, key, "eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": key._asdict()}
    )
    return [(name, comparable(request, sandbox.namespace)) for name, request in sandbox.reviews]


def comparable(request, namespace):
    """Without the user, what each server makes up, and the revisions of a StatefulSet's template."""
    made_up = ("uid", "resourceVersion", "creationTimestamp", "managedFields", "userInfo", "fieldManager")
    text = re.sub(r'"b-\w{5}"', '"b-SUFFIX"', json.dumps(request).replace(namespace, "NAMESPACE"))
    return json.loads(text, object_hook=lambda found: {k: v for k, v in found.items() if k not in made_up})


async def test_a_recording_webhook_sees_the_same_reviews(both):
    ours, theirs = [await record(each) for each in both]
    assert len(theirs) == 24
    for our_review, their_review in zip(ours, theirs, strict=True):
        assert our_review == their_review


CONTEXTS = {
    "runAsNonRoot": [True, False],
    "runAsUser": [0, 1],
    "seccompProfile": [{"type": "RuntimeDefault"}, {"type": "Unconfined"}],
    "appArmorProfile": [{"type": "RuntimeDefault"}, {"type": "Unconfined"}],
    "seLinuxOptions": [{"type": "container_engine_t"}, {"type": "spc_t", "user": "u"}, {"role": "r"}],
}
CONTAINER_CONTEXTS = CONTEXTS | {
    "allowPrivilegeEscalation": [False],
    "capabilities": [{"drop": ["ALL"]}, {"add": ["CHOWN", "NET_RAW"]}, {"drop": ["ALL"], "add": ["KILL"]}],
}
POD_CONTEXTS = CONTEXTS | {
    "sysctls": [[{"name": "net.ipv4.tcp_rmem", "value": "1"}, {"name": "net.core.somaxconn", "value": "1"}]]
}


def random_pod(chance):
    def some(choices):
        return {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.3}

    def container(number):
        probe = {"tcpSocket": {"port": 1, "host": f"h{number}"}}
        extras = some(
            {"ports": [[{"containerPort": 80 + number, "hostPort": 80 + number}]], "livenessProbe": [probe]}
        )
        return {"name": f"c{number}", "image": "i", "securityContext": some(CONTAINER_CONTEXTS), **extras}

    volumes = [{"name": "h", "hostPath": {"path": "/a"}}, {"name": "n", "nfs": {"server": "s", "path": "/"}}]
    others = some({"hostPID": [True], "hostIPC": [True], "volumes": [volumes, volumes[:1], [{"name": "e"}]]})
    return {
        "containers": list(map(container, range(chance.randint(1, 2)))),
        "securityContext": some(POD_CONTEXTS),
        **others,
    }


@pytest.mark.parametrize("version", ["latest", "v1.30", "v1.21"])
@pytest.mark.parametrize("level", ["baseline", "restricted"])
async def test_pod_security_gives_the_same_messages(both, level, version):
    chance = random.Random(f"{level} {version}")
    for each in both:
        await pod_security.label(each, **{"enforce": level, "enforce-version": version})
        await eventually(lambda each=each: pod_security.refusal(each, pod_security.spec(privileged=True)))
    for pod_spec in (random_pod(chance) for _ in range(100)):
        ours, theirs = [await pod_security.refusal(each, pod_spec) for each in both]
        assert ours == theirs
