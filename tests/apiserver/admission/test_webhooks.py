import asyncio

import pytest
from aiohttp import web

from covey.api.errors import ApiError, Forbidden, Invalid, NotFound
from covey.api.objects import labels_of
from covey.api.resources import CONFIG_MAPS, MUTATING_WEBHOOKS, PODS, SECRETS, VALIDATING_WEBHOOKS
from tests.support.webhooks import DRY, add, patched, rule

POD = {"containers": [{"name": "c", "image": "i:1"}]}


def called(sandbox):
    return [name for name, _ in sandbox.reviews]


def append(letter):
    return lambda request: add("/data/order", request["object"]["data"]["order"] + letter)


async def test_mutating_hooks_run_in_order_and_validating_ones_see_the_result(sandbox):
    await sandbox.install(VALIDATING_WEBHOOKS, sandbox.hook("v"))
    await sandbox.install(MUTATING_WEBHOOKS, sandbox.hook("z", append("z")), sandbox.hook("a", append("a")))
    await sandbox.install(MUTATING_WEBHOOKS, sandbox.hook("b", append("b")))
    made = await sandbox.create(CONFIG_MAPS, data={"order": ""})
    assert made["data"] == sandbox.reviews[-1][1]["object"]["data"] == {"order": "zab"}
    assert called(sandbox) == ["z", "a", "b", "v"]


@pytest.mark.parametrize(("changes", "calls"), [(True, "first second first"), (False, "first second")])
async def test_a_hook_that_asks_is_called_again_after_a_later_change(sandbox, changes, calls):
    first = sandbox.hook("first", lambda _: add("/data/a", "1"), reinvocationPolicy="IfNeeded")
    second = sandbox.hook(
        "second", lambda _: add("/data/b", "2" if changes else "1"), reinvocationPolicy="IfNeeded"
    )
    await sandbox.install(MUTATING_WEBHOOKS, first, second)
    await sandbox.create(CONFIG_MAPS, data={"b": "1"})
    assert called(sandbox) == calls.split()


async def test_a_patched_object_is_defaulted_validated_and_owned_by_no_one(sandbox):
    def inject(request):
        return add("/spec/containers/-", {"name": request["name"], "image": "proxy:1"})

    await sandbox.install(MUTATING_WEBHOOKS, sandbox.hook("inject", inject, rule("pods", "CREATE")))
    made = await sandbox.create(PODS, spec=POD)
    assert made["spec"]["containers"][1]["imagePullPolicy"] == "IfNotPresent"
    assert '{"name":"a"}' not in str(made["metadata"]["managedFields"])
    with pytest.raises(Invalid, match="Duplicate value"):
        await sandbox.create(PODS, "c", spec=POD)


@pytest.mark.parametrize(
    ("status", "code", "ending"),
    [
        ({"message": "no", "code": 403, "reason": "Forbidden"}, 403, ": no"),
        ({"reason": "Because", "code": 200}, 400, ": Because"),
        (None, 400, " without explanation"),
    ],
)
@pytest.mark.parametrize("kind", [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS], ids=lambda each: each.kind)
async def test_a_denial(sandbox, kind, status, code, ending):
    await sandbox.install(
        kind, sandbox.hook("no", lambda _: {"allowed": False, "status": status, "warnings": ["w"]})
    )
    with pytest.raises(ApiError) as refusal:
        await sandbox.create(CONFIG_MAPS)
    assert (refusal.value.code, str(refusal.value)) == (
        code,
        f'admission webhook "no.example.com" denied the request{ending}',
    )
    assert sandbox.warnings == ["w"]
    with pytest.raises(NotFound):
        await sandbox.client.get(CONFIG_MAPS, sandbox.key())


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (lambda _: asyncio.Event().wait(), "deadline exceeded"),
        (lambda _: web.Response(status=500), "failed to call webhook"),
        (
            lambda _: web.json_response({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}),
            "absent",
        ),
        (lambda _: {"uid": "other"}, "expected response.uid"),
        (lambda _: add("/data", {}), "may not return response.patch"),
    ],
)
async def test_a_failure_follows_the_failure_policy(sandbox, handler, cause):
    strict = sandbox.hook("strict", handler, timeoutSeconds=1)
    lax = sandbox.hook("lax", handler, rule("secrets"), timeoutSeconds=1, failurePolicy="Ignore")
    await sandbox.install(VALIDATING_WEBHOOKS, strict, lax)
    failed, made = await asyncio.gather(
        sandbox.create(CONFIG_MAPS), sandbox.create(SECRETS), return_exceptions=True
    )
    assert (failed.code, made["kind"]) == (500, "Secret")
    assert str(failed).startswith('Internal error occurred: failed calling webhook "strict.example.com": ')
    assert cause in str(failed)


async def test_a_patch_that_does_not_apply_fails_whatever_the_policy(sandbox):
    broken = sandbox.hook(
        "broken", lambda _: patched({"op": "remove", "path": "/a/b"}), failurePolicy="Ignore"
    )
    await sandbox.install(MUTATING_WEBHOOKS, broken)
    with pytest.raises(ApiError, match="Internal error occurred"):
        await sandbox.create(CONFIG_MAPS)


async def test_a_certificate_from_another_authority_is_refused(sandbox):
    hook = sandbox.hook("untrusted")
    del hook["clientConfig"]["caBundle"]
    await sandbox.install(VALIDATING_WEBHOOKS, hook)
    with pytest.raises(ApiError, match="tls: failed to verify certificate"):
        await sandbox.create(CONFIG_MAPS)


async def test_selectors_and_match_conditions(sandbox):
    def when(name, *expressions):
        conditions = [{"name": f"c{n}", "expression": each} for n, each in enumerate(expressions)]
        return sandbox.hook(name, matchConditions=conditions)

    may_list = (
        "authorizer.serviceAccount('default', 'nobody').group('').resource('secrets').check('list').allowed()"
    )
    await sandbox.install(
        MUTATING_WEBHOOKS,
        sandbox.hook("labelled", objectSelector={"matchLabels": {"a": "b"}}),
        sandbox.hook("elsewhere", namespaceSelector={"matchLabels": {"no": "such"}}),
        sandbox.hook("cluster", lambda _: {}, rule() | {"scope": "Cluster"}),
        when("new", "oldObject == null", "authorizer.requestResource.check('create').allowed()"),
        when("never", "object.missing == 1", may_list),
    )
    await sandbox.create(CONFIG_MAPS, labels={"a": "b"})
    for _ in range(2):
        assert not labels_of(await sandbox.patch(CONFIG_MAPS, {"metadata": {"labels": None}}))
    assert called(sandbox) == ["labelled", "new", "labelled"]
    await sandbox.install(VALIDATING_WEBHOOKS, when("broken", "object.missing == 1"))
    with pytest.raises(Forbidden, match=r"'object\.missing == 1' resulted in error: no such key: missing"):
        await sandbox.create(CONFIG_MAPS, "b", options=DRY)


async def test_a_slow_hook_holds_only_its_own_requests_and_may_call_back(sandbox):
    arrived, released = asyncio.Event(), asyncio.Event()

    async def slow(_):
        await sandbox.create(SECRETS, "from-the-hook")
        arrived.set()
        await released.wait()
        return {}

    await sandbox.install(MUTATING_WEBHOOKS, sandbox.hook("slow", slow))
    held = asyncio.create_task(sandbox.create(CONFIG_MAPS))
    await arrived.wait()
    await sandbox.create(SECRETS)
    assert not held.done()
    released.set()
    await held


@pytest.mark.parametrize("kind", [MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS], ids=lambda each: each.kind)
async def test_a_write_that_lands_meanwhile_is_kept_and_the_hook_sees_it(sandbox, kind):
    async def interfere(_):
        if len(sandbox.reviews) == 1:
            await sandbox.patch(CONFIG_MAPS, {"data": {"inner": "1"}})
        return {}

    await sandbox.create(CONFIG_MAPS)
    await sandbox.install(kind, sandbox.hook("interfere", interfere))
    assert (await sandbox.patch(CONFIG_MAPS, {"data": {"outer": "1"}}))["data"] == {
        "inner": "1",
        "outer": "1",
    }
    assert sandbox.reviews[-1][1]["oldObject"]["data"] == {"inner": "1"}


async def test_a_delete_can_be_refused(sandbox):
    await sandbox.create(CONFIG_MAPS)
    await sandbox.install(VALIDATING_WEBHOOKS, sandbox.hook("keep", lambda _: {"allowed": False}))
    with pytest.raises(ApiError, match="denied"):
        await sandbox.client.delete(CONFIG_MAPS, sandbox.key())
    assert await sandbox.client.get(CONFIG_MAPS, sandbox.key())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "short"}, "at least three segments"),
        ({"sideEffects": "Some"}, 'sideEffects: Unsupported value: "Some"'),
        ({"timeoutSeconds": 31}, "between 1 and 30 seconds"),
        ({"clientConfig": {}}, "exactly one of url or service is required"),
        ({"clientConfig": {"url": "http://127.0.0.1/"}}, "'https' is the only allowed URL scheme"),
        (
            {"clientConfig": {"service": {"namespace": "a", "name": "b", "path": "c"}}},
            "must start with a '/'",
        ),
        ({"admissionReviewVersions": ["v9"]}, "must include at least one of v1, v1beta1"),
        ({"rules": [rule(operations="GET")]}, 'operations[0]: Unsupported value: "GET"'),
        ({"rules": [rule(version="* v1")]}, "if '*' is present, must not specify other API versions"),
        (
            {"matchConditions": [{"name": "a", "expression": "params == 1"}]},
            "undeclared reference to 'params'",
        ),
    ],
)
async def test_an_invalid_configuration(sandbox, change, message):
    with pytest.raises(Invalid) as refusal:
        await sandbox.create(VALIDATING_WEBHOOKS, options=DRY, webhooks=[sandbox.hook("a") | change])
    assert message in str(refusal.value)
