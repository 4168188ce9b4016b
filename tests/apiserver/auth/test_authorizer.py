import json
import time
from base64 import urlsafe_b64decode

import pytest

from covey.api import resources as r
from covey.api.objects import Key
from covey.apiserver.auth.rbac import rule_allows
from covey.apiserver.request_info import RequestInfo
from tests.apiserver.objects import named, pod

HERE = "/api/v1/namespaces/default"
RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
BOT = Key("default", "bot")


def rule(verbs, resources, group="", **more):
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **more}


def binding(name, kind, role):
    subjects = [{"kind": "ServiceAccount", "name": "bot", "namespace": "default"}]
    return {
        **named(name),
        "subjects": subjects,
        "roleRef": {"apiGroup": r.ROLES.group, "kind": kind, "name": role},
    }


async def grant(client, name, *rules):
    await client.create(r.ROLES, {**named(name), "rules": list(rules)})
    await client.create(r.ROLE_BINDINGS, binding(name, "Role", name))


async def token(client, **spec):
    return (await client.post(r.SERVICE_ACCOUNTS, BOT, "token", {"spec": spec}))["status"]["token"]


@pytest.fixture
async def bot(client, http):
    await client.create(r.SERVICE_ACCOUNTS, named("bot"))
    return http.using(await token(client))


@pytest.mark.parametrize(
    ("granted", "info", "expected"),
    [
        (rule("get", "pods"), RequestInfo("get", plural="pods", subresource="log"), False),
        (rule("get", "*/log"), RequestInfo("get", plural="pods", subresource="log"), True),
        (rule("get", "*/log"), RequestInfo("get", plural="pods"), False),
        (rule("*", "*"), RequestInfo("get", "apps", plural="deployments"), False),
        (rule("*", "*", "*"), RequestInfo("get", path="/metrics"), False),
        (rule("list", "pods", resourceNames=["a"]), RequestInfo("list", plural="pods"), False),
        ({"verbs": ["get"], "nonResourceURLs": ["/apis/*"]}, RequestInfo("get", path="/apis/apps"), True),
    ],
)
def test_rules(granted, info, expected):
    assert rule_allows(granted, info) is expected


async def test_without_a_good_token_only_health_answers(http, bot):
    header, _, signature = bot.token.split(".")
    assert json.loads(urlsafe_b64decode(header))["alg"] == "HS256"
    for bad in ("", "wrong", f"{header}.e30.{signature}"):
        for path in ("/version", "/api", "/metrics", f"{HERE}/pods", "/readyz/network"):
            assert (await http.using(bad)("GET", path))[0] == 401
    for path in ("/healthz", "/livez", "/readyz"):
        assert await http.using("")("GET", path) == (200, "ok")


async def test_a_token_ends_with_its_pod_its_account_or_its_time(client, http, bot, monkeypatch):
    async def answers(user):
        return (await user("GET", "/version"))[0]

    await client.create(r.PODS, pod("a", serviceAccountName="bot"))
    bound = http.using(await token(client, boundObjectRef={"kind": "Pod", "name": "a"}))
    assert await answers(bound) == 200
    await client.delete(r.PODS, Key("default", "a"))
    assert (await answers(bound), await answers(bot)) == (401, 200)
    assert await answers(http.using(await token(client, audiences=["vault"]))) == 401
    later = time.time() + 3601
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        assert await answers(bot) == 401
    await client.delete(r.SERVICE_ACCOUNTS, BOT)
    await client.create(r.SERVICE_ACCOUNTS, named("bot"))
    assert await answers(bot) == 401


async def test_a_role_reaches_only_its_namespace_verbs_and_names(client, bot):
    code, status = await bot("GET", f"{HERE}/pods")
    assert (code, status["message"]) == (
        403,
        'pods is forbidden: User "system:serviceaccount:default:bot" cannot list resource "pods" '
        'in API group "" in the namespace "default"',
    )
    await grant(
        client, "a", rule("get list", "pods namespaces nodes"), rule("list", "secrets", resourceNames=["a"])
    )
    for path, expected in {
        f"{HERE}/pods": 200,
        f"{HERE}/pods?watch=true": 403,
        "/api/v1/pods": 403,
        "/api/v1/namespaces/kube-system/pods": 403,
        f"{HERE}/secrets?fieldSelector=metadata.name=a": 200,
        f"{HERE}/secrets?fieldSelector=metadata.name!=a": 403,
        HERE: 200,
        f"{HERE}/namespaces/kube-system": 404,
        f"{HERE}/nodes": 404,
        "/metrics": 403,
    }.items():
        assert (await bot("GET", path))[0] == expected, path


async def test_exec_and_an_apply_that_creates_need_the_create_verb(client, bot):
    await client.create(r.PODS, pod("a"))
    await grant(client, "a", rule("get patch", "pods/exec configmaps"))
    assert (await bot("GET", f"{HERE}/pods/a/exec"))[0] == 403
    body = {"apiVersion": "v1", "kind": "ConfigMap", **named("a")}
    code, status = await bot(
        "PATCH", f"{HERE}/configmaps/a?fieldManager=m", body, "application/apply-patch+yaml"
    )
    assert (code, "cannot create" in status["message"]) == (403, True)


async def test_privilege_escalation_is_refused(client, bot):
    async def attempts():
        return [
            (await bot("POST", f"{RBAC}/{plural}?dryRun=All", body))[0]
            for plural, body in (
                ("roles", {**named("x"), "rules": [rule("get", "pods")]}),
                ("roles", {**named("x"), "rules": [rule("get", "*")]}),
                ("rolebindings", binding("x", "Role", "a")),
                ("rolebindings", binding("x", "ClusterRole", "cluster-admin")),
            )
        ]

    await grant(client, "a", rule("get", "pods"), rule("create patch", "roles rolebindings", r.ROLES.group))
    assert await attempts() == [201, 403, 201, 403]
    widened = {"rules": [rule("get", "secrets")]}
    assert (await bot("PATCH", f"{RBAC}/roles/a", widened, "application/merge-patch+json"))[0] == 403
    await grant(client, "b", rule("escalate bind", "roles clusterroles", r.ROLES.group))
    assert await attempts() == [201] * 4


async def test_default_roles_aggregate_labelled_ones(client, bot):
    await client.create(r.ROLE_BINDINGS, binding("a", "ClusterRole", "admin"))
    assert (await bot("GET", f"{HERE}/secrets"))[0] == (await bot("GET", f"{HERE}/pods"))[0] == 200
    path = r.LEADER_WORKER_SETS.path("default")
    assert (await bot("GET", path))[0] == 403
    role = named("lws", labels={"rbac.authorization.k8s.io/aggregate-to-view": "true"})
    await client.create(r.CLUSTER_ROLES, {**role, "rules": [rule("list", "*", r.LEADER_WORKER_SETS.group)]})
    assert (await bot("GET", path))[0] == 200
    await client.delete(r.CLUSTER_ROLES, Key("", "lws"))
    assert (await bot("GET", path))[0] == 403


async def test_reviews_and_impersonation(client, served, http, bot):
    await grant(client, "a", rule("list", "pods"))
    as_bot = ("--as", "system:serviceaccount:default:bot")
    assert (await served.kubectl("auth", "can-i", "list", "pods", *as_bot)).stdout == "yes\n"
    assert (await served.kubectl("auth", "can-i", "get", "pods", *as_bot, check=False)).stdout == "no\n"
    assert "[list]" in (await served.kubectl("auth", "can-i", "--list", *as_bot)).stdout
    assert as_bot[1] in (await served.kubectl("auth", "whoami", "--token", bot.token)).stdout
    assert (await bot("GET", "/version", Impersonate_User="someone"))[0] == 403
    _, answer = await http(
        "POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": bot.token}}
    )
    assert answer["status"]["user"]["username"] == as_bot[1]
