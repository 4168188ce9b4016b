"""What only covey does: its bounds on CEL, the webhooks that it skips, and what older releases stored."""

import asyncio

import pytest

from covey.api.errors import ApiError, NotFound
from covey.api.objects import key_of
from covey.api.resources import CONFIG_MAPS, FAULTS, SECRETS, VALIDATING_WEBHOOKS
from covey.apiserver import local_client
from tests.apiserver.admission.test_conversion import define
from tests.apiserver.admission.test_rules import INTEGER, checked, fields, refusal, version
from tests.apiserver.objects import config_map
from tests.support.webhooks import rule

TIMES_32 = f".replace('a', '{'a' * 32}')"
GROWS = f"'aaaaaaaaaa'{TIMES_32 * 7}.size() > self"
SPINS = f"['aaaaaaaaaa'{TIMES_32 * 3}.split('')].all(l, {[1] * 2000}.all(n, l.isSorted()))"
LOOPS = f"{[1] * 200}.all(a, {[1] * 200}.all(b, true))"


@pytest.mark.parametrize(
    ("expression", "message"),
    [(GROWS, "was stopped"), (SPINS, "2 s of CPU"), (LOOPS, "budget")],
    ids=("memory", "time", "loops"),
)
async def test_no_rule_stalls_the_cluster_or_takes_its_memory(sandbox, expression, message):
    (widgets,) = await sandbox.define(
        version(fields(a=checked(INTEGER, expression), b=checked(INTEGER, "true")))
    )
    refused = asyncio.create_task(refusal(sandbox.create(widgets, spec={"a": 1})))
    await sandbox.create(SECRETS)
    assert message in await refused
    await sandbox.create(widgets, spec={"b": 1})


async def test_a_write_that_no_hook_matches_does_not_yield_before_it_is_staged(sandbox, client):
    await sandbox.install(VALIDATING_WEBHOOKS, sandbox.hook("other"))
    (write := client.create(CONFIG_MAPS, config_map("a"))).send(None)
    assert client.store.latest(CONFIG_MAPS.id, key_of(config_map("a")))
    write.close()


async def test_coveys_own_writes_are_admitted_but_faults_and_configurations_are_not(sandbox, client):
    everything = rule("*", group="*")
    await sandbox.install(
        VALIDATING_WEBHOOKS,
        sandbox.hook("no", lambda r: {"allowed": r["kind"]["kind"] == "PodTemplate"}, everything),
    )
    with pytest.raises(ApiError, match="denied"):
        await client.create(CONFIG_MAPS, config_map("a", sandbox.namespace))
    await sandbox.create(FAULTS)


async def test_hooks_that_cannot_be_called_are_skipped_with_a_warning(sandbox, client):
    by_service = sandbox.hook("pod", clientConfig={"service": {"namespace": "a", "name": "b"}})
    await sandbox.install(
        VALIDATING_WEBHOOKS, by_service, sandbox.hook("url", lambda _: {"allowed": False}, rule("secrets"))
    )
    await sandbox.create(CONFIG_MAPS)
    client.registry.outbound.calls_webhooks = False
    await sandbox.create(SECRETS)
    assert sandbox.warnings == [
        'covey skipped the admission webhook "pod.example.com": its pods are only simulated',
        'covey skipped the admission webhook "url.example.com": the cluster runs with --no-webhooks',
    ]


async def test_an_object_stored_in_the_version_that_was_written_is_converted_from_that(sandbox, client):
    v1, v2 = await define(sandbox)
    client.registry.outbound.calls_webhooks = False
    await sandbox.create(v2, spec={"count": 1})
    assert client.store.latest(v2.id, sandbox.key())["apiVersion"] == v2.api_version
    with pytest.raises(ApiError, match="covey cannot call it"):
        await sandbox.patch(v1, {"metadata": {"labels": {"a": "b"}}})
    client.registry.outbound.calls_webhooks = True
    assert (await sandbox.client.get(v1, sandbox.key()))["spec"] == {"size": 1}
    await sandbox.install(VALIDATING_WEBHOOKS, sandbox.hook("unrelated"))
    client.registry.outbound.calls_webhooks = False
    await sandbox.client.delete(v1, sandbox.key())
    with pytest.raises(NotFound):
        await sandbox.client.get(v2, sandbox.key())


async def test_a_write_that_keeps_losing_to_others_times_out(sandbox, client, monkeypatch):
    async def interfere(_):
        client.store.put(CONFIG_MAPS.id, client.store.latest(CONFIG_MAPS.id, sandbox.key()))
        return {}

    await sandbox.create(CONFIG_MAPS)
    await sandbox.install(VALIDATING_WEBHOOKS, sandbox.hook("interfere", interfere))
    monkeypatch.setattr(local_client, "ADMISSION_SECONDS", 0.2)
    with pytest.raises(ApiError, match="did not complete"):
        await sandbox.patch(CONFIG_MAPS, {"data": {"a": "b"}})
