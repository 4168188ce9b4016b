"""The HTTP Client against servers that misbehave. The contract suite covers those that behave."""

import asyncio
import base64
import json
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from covey.api.errors import ApiError, Expired, NotFound, TooManyRequests, Unauthorized, Unavailable
from covey.api.objects import Key
from covey.api.resources import PODS
from covey.api.selectors import EVERYTHING
from covey.client.auth import CredentialProvider
from covey.client.http import HttpClient
from covey.client.kubeconfig import ExecPlugin, RestConfig
from covey.client.pod_streams import Channel, LogOptions
from covey.reconcile.informers import Informer
from tests.support.programs import program
from tests.support.waiting import eventually

KEY = Key("default", "web")


def pod(name, revision):
    return {"metadata": {"namespace": "default", "name": name, "uid": name, "resourceVersion": str(revision)}}


def listing(revision, *items, **metadata):
    return web.json_response({"metadata": {"resourceVersion": str(revision), **metadata}, "items": items})


def refusal(error, **headers):
    return web.json_response(error.status(), status=error.code, headers=headers)


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def connect(handler, tls=None, watch_idle_timeout=60, **connection):
            server = RawTestServer(handler)
            await server.start_server(ssl=tls)
            stack.push_async_callback(server.close)
            url = f"{'https' if tls else 'http'}://127.0.0.1:{server.port}"
            client = HttpClient(RestConfig(url, **connection), watch_idle_timeout=watch_idle_timeout)
            return await stack.enter_async_context(client)

        yield connect


def scripted(*responses):
    """A handler that gives these responses in turn, and keeps its `.requests`."""

    async def handler(request):
        handler.requests.append(request)
        response = responses[len(handler.requests) - 1]
        return await response(request) if callable(response) else response

    handler.requests = []
    return handler


async def test_a_throttled_request_is_sent_again(connect):
    busy = [refusal(error("later"), **{"Retry-After": "0"}) for error in (TooManyRequests, Unavailable)]
    client = await connect(scripted(*busy, web.json_response(pod("web", 1))))
    assert await client.create(PODS, pod("web", 1)) == pod("web", 1)


async def test_retries_are_bounded_and_an_eviction_gets_none(connect):
    handler = scripted(*(refusal(TooManyRequests("later"), **{"Retry-After": "0"}) for _ in range(12)))
    client = await connect(handler)
    with pytest.raises(TooManyRequests):
        await client.post(PODS, KEY, "eviction", {})
    assert len(handler.requests) == 1
    with pytest.raises(TooManyRequests):
        await client.get(PODS, KEY)
    assert len(handler.requests) == 12


async def test_a_deletion_that_lost_a_race_finds_the_object_gone(connect):
    last_seen = {"kind": "Pod", "metadata": {"name": "web", "deletionTimestamp": "2025-01-01T00:00:00Z"}}
    client = await connect(scripted(web.json_response(last_seen)))
    assert await client.delete(PODS, KEY, grace=0) is None


async def hang_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize(
    ("response", "error", "message"),
    [
        (hang_up, Unavailable, "cannot reach http://127.0.0.1"),
        (web.Response(status=502, text="<h1>proxy\n down"), ApiError, "502 Bad Gateway: <h1>proxy down"),
        (web.Response(status=404, text="404 page not found"), NotFound, "404 page not found"),
        (web.Response(status=307, headers={"Location": "/elsewhere"}), ApiError, "307"),
        (web.Response(text="<html>"), Unavailable, "did not answer with a JSON object"),
    ],
)
async def test_a_create_that_may_have_happened_is_not_repeated(connect, response, error, message):
    client = await connect(handler := scripted(response))
    with pytest.raises(error, match=message):
        await client.create(PODS, pod("web", 1))
    assert len(handler.requests) == 1


async def test_a_list_whose_snapshot_expires_starts_over_whole(connect):
    first = listing(5, pod("gone", 1), **{"continue": "more"})
    handler = scripted(first, refusal(Expired("old")), listing(9, pod("a", 8)))
    items, revision = await (await connect(handler)).list(PODS)
    assert (items, revision) == ([{**pod("a", 8), "apiVersion": "v1", "kind": "Pod"}], 9)
    assert "limit" not in handler.requests[-1].query


async def test_a_transformed_list_is_trimmed_page_by_page_and_never_fetched_whole(connect):
    def name_and_requests(obj):
        return obj["metadata"]["name"], len(handler.requests)

    def first():
        return listing(5, pod("a", 1), **{"continue": "more"})

    handler = scripted(first(), listing(5, pod("b", 2)), first(), refusal(Expired("old")))
    client = await connect(handler)
    assert await client.list(PODS, EVERYTHING, name_and_requests) == ([("a", 1), ("b", 2)], 5)
    with pytest.raises(Expired):
        await client.list(PODS, EVERYTHING, name_and_requests)
    assert [request.query["limit"] for request in handler.requests] == ["100"] * 4


def events(*pairs, then):
    async def handler(request):
        await (response := web.StreamResponse()).prepare(request)
        data = "".join(f"{json.dumps({'type': kind, 'object': obj})}\n" for kind, obj in pairs).encode()
        for piece in (data[:20], data[20:]):
            await response.write(piece)
        await then(request)
        return response

    return handler


async def fall_silent(_):
    await asyncio.Future()


async def test_an_informer_outlasts_cuts_silence_and_expiry(connect):
    handler = scripted(
        listing(1, pod("old", 1)),
        events(("ADDED", {**pod("big", 2), "data": "x" * 2_000_000}), then=hang_up),
        events(("BOOKMARK", {"metadata": {"resourceVersion": "7"}}), then=fall_silent),
        events(("ERROR", Expired("too old").status()), then=fall_silent),
        listing(20, pod("new", 19)),
        *[events(then=fall_silent)] * 50,
    )
    informer, seen = Informer(await connect(handler, watch_idle_timeout=0.5), PODS), []
    informer.on_change(
        lambda old, new: seen.append(f"{'+' if new else '-'}{(new or old)['metadata']['name']}")
    )
    task = asyncio.create_task(informer.run())
    await eventually(lambda: len(handler.requests) >= 6)
    task.cancel()
    assert seen == ["+old", "+big", "-old", "-big", "+new"]
    assert [r.query.get("resourceVersion") for r in handler.requests[:6]] == [None, "1", "2", "7", None, "20"]


async def test_a_handlers_own_error_is_not_taken_for_the_networks(connect):
    def on_event(*_):
        raise TimeoutError

    client = await connect(events(("ADDED", pod("a", 2)), then=fall_silent))
    with pytest.raises(TimeoutError):
        await client.watch(PODS, EVERYTHING, 1, on_event)


def accepting(tokens):
    async def handler(request):
        known = request.headers["Authorization"].removeprefix("Bearer ") in tokens
        return web.json_response({}) if known else refusal(Unauthorized("Unauthorized"))

    return handler


async def test_a_rotated_token_is_picked_up(connect, tmp_path):
    (path := tmp_path / "token").write_text("one\n")
    client = await connect(accepting(tokens := ["one"]), token=path)
    assert await client.get(PODS, KEY) == {}
    tokens[0] = "two"
    with pytest.raises(Unauthorized):
        await client.get(PODS, KEY)
    path.write_text("two")
    assert await client.get(PODS, KEY) == {}


@pytest.mark.parametrize("meanwhile", [None, "", "\n", "\0\0\0"], ids=repr)
async def test_the_last_token_is_kept_while_its_file_is_rewritten(connect, tmp_path, monkeypatch, meanwhile):
    async def echo(request):
        return web.json_response({"sent": request.headers.get("Authorization")})

    monkeypatch.setattr("covey.client.auth.REREAD_SECONDS", 0)
    (path := tmp_path / "token").write_text("one")
    client = await connect(echo, token=path)
    assert await client.get(PODS, KEY) == {"sent": "Bearer one"}
    monkeypatch.setattr("covey.client.auth.REREAD_SECONDS", 3600)
    path.unlink() if meanwhile is None else path.write_text(meanwhile)
    assert await client.get(PODS, KEY) == {"sent": "Bearer one"}
    with pytest.raises(Unauthorized, match=r"No such file|token is empty|control character"):
        await (await connect(echo, token=path)).get(PODS, KEY)
    path.write_text("two")
    assert await client.get(PODS, KEY) == {"sent": "Bearer two"}


def plugin(tmp_path, script):
    env = (("RUNS", str(tmp_path / "runs")),)
    return ExecPlugin(("sh", "-c", f'echo "$KUBERNETES_EXEC_INFO" >>"$RUNS"; {script}'), "test/v1", env)


@pytest.mark.parametrize(("expiry", "runs"), [("2999-01-01T00:00:00Z", 2), ("2001-01-01T00:00:00Z", 10)])
async def test_a_plugin_runs_again_when_its_token_is_refused_or_expired(connect, tmp_path, expiry, runs):
    answer = json.dumps({"status": {"token": "t%s", "expirationTimestamp": expiry}})
    script = f"printf '{answer}' $(wc -l <\"$RUNS\")"
    client = await connect(accepting([f"t{n}" for n in range(2, 20)]), plugin=plugin(tmp_path, script))
    await client.get(PODS, KEY)
    assert await asyncio.gather(*(client.get(PODS, KEY) for _ in range(8))) == [{}] * 8
    asked = (tmp_path / "runs").read_text().splitlines()
    assert len(asked) == runs
    assert json.loads(asked[0]) == {
        "apiVersion": "test/v1",
        "kind": "ExecCredential",
        "spec": {"interactive": False},
    }


async def test_a_plugins_failure_is_named(connect, tmp_path):
    for failing, cause in (
        (plugin(tmp_path, "exit 3"), "failed with exit code 3"),
        (plugin(tmp_path, "echo {}"), "printed no ExecCredential"),
        (plugin(tmp_path, """echo '{"status": {"token": ""}}'"""), "printed no ExecCredential"),
        (
            ExecPlugin((str(tmp_path / "absent"),), "v", install_hint="Install it."),
            "absent: No such.*Install it.",
        ),
    ):
        with pytest.raises(Unauthorized, match=cause):
            await (await connect(scripted(), plugin=failing)).get(PODS, KEY)


def key_pair(directory, name):
    key, certificate = directory / f"{name}.key", directory / f"{name}.crt"
    options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
    options += ["-addext", f"subjectAltName=DNS:{name}", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *options], check=True, capture_output=True)
    return certificate, key


async def test_certificates_both_ways(connect, tmp_path):
    async def whoami(request):
        return web.json_response({"name": request.transport.get_extra_info("peercert")["subject"][0][0][1]})

    server, (certificate, key) = key_pair(tmp_path, "api.test"), key_pair(tmp_path, "me")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*server)
    trust = {"ca": server[0].read_bytes(), "server_name": "api.test"}
    mine = {"certificate": certificate, "key": key.read_bytes()}
    status = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    issuer = plugin(
        tmp_path, f"echo {base64.b64encode(json.dumps({'status': status}).encode()).decode()} | base64 -d"
    )

    for settings in (trust | mine, trust | {"plugin": issuer}, mine | {"verify": False}):
        assert await (await connect(whoami, tls, **settings)).get(PODS, KEY) == {"name": "me"}
    for wrong in ({"ca": certificate.read_bytes()}, {"server_name": None}):
        with pytest.raises(Unavailable, match="certificate verify failed"):
            await (await connect(whoami, tls, **(trust | mine | wrong))).get(PODS, KEY)
    with pytest.raises(Unauthorized, match="its key is not usable"):
        await (await connect(whoami, tls, **(trust | mine | {"key": server[1]}))).get(PODS, KEY)


async def test_the_last_certificate_is_kept_until_its_successor_has_a_key(tmp_path, monkeypatch):
    monkeypatch.setattr("covey.client.auth.REREAD_SECONDS", 0)
    (certificate, key), (next_certificate, next_key) = key_pair(tmp_path, "old"), key_pair(tmp_path, "new")
    provider = CredentialProvider(RestConfig("https://api.test", certificate=certificate, key=key))
    first, whole = await provider.current(), next_certificate.read_bytes()
    for written in (b"", whole[:100], whole):
        certificate.write_bytes(written)
        assert await provider.current() == first
    next_key.replace(key)
    assert (await provider.current()).certificate.startswith(whole)


async def test_a_broken_extension_does_not_hide_other_resources(connect):
    def served(version, plural):
        entry = {"name": plural, "kind": "K", "namespaced": True, "verbs": ["list", "watch"]}
        return {"groupVersion": version, "resources": [entry]}

    versions = [{"groupVersion": version} for version in ("a/v1", "a/v2", "a/v3", "a/broken")]
    documents = {
        "/api/v1": served("v1", "pods"),
        "/apis": {"groups": [{"versions": versions, "preferredVersion": versions[1]}]},
        **{f"/apis/{v}": served(v, plural) for v, plural in (("a/v1", "xs"), ("a/v2", "xs"), ("a/v3", "ys"))},
    }

    async def handler(request):
        return (
            web.json_response(documents[request.path])
            if request.path in documents
            else refusal(Unavailable(""))
        )

    found = await (await connect(handler)).resources()
    assert [resource.path() for resource in found] == ["/api/v1/pods", "/apis/a/v2/xs", "/apis/a/v3/ys"]


def speaking(protocol, *messages, echo=False):
    async def handler(request):
        await (socket := web.WebSocketResponse(protocols=[protocol])).prepare(request)
        for message in messages:
            await socket.send_bytes(message)
        while echo and (message := await socket.receive()).type is web.WSMsgType.BINARY:
            await socket.send_bytes(message.data)
        await socket.close()
        return socket

    return handler


async def test_an_exec_that_is_cut_off_has_no_exit_code(connect):
    client = await connect(speaking("v4.channel.k8s.io", b"\x01", b"\x02oops"))
    session = await client.exec(KEY, "main", ["true"])
    assert (await session.read(), await session.read()) == ((Channel.STDERR, b"oops"), None)
    with pytest.raises(Unavailable, match="ended before the command did"):
        await session.wait()


async def test_streams_fail_with_the_servers_status(connect):
    client = await connect(scripted(*(refusal(NotFound("no such pod")) for _ in range(3))))
    for opening in (client.logs(KEY, "", LogOptions()), client.exec(KEY, "", ["x"]), client.connect(KEY, 80)):
        with pytest.raises(NotFound, match="no such pod"):
            await opening


async def test_a_forwarded_port_carries_more_than_any_buffer(connect):
    client = await connect(speaking("v5.channel.k8s.io", b"\x00P\x00", b"\x01P\x00", echo=True))
    reader, writer = await client.connect(KEY, 80)
    data, reading = bytes(range(256)) * 40_000, asyncio.create_task(reader.read())
    writer.write(data)
    await writer.drain()
    writer.write_eof()
    assert await reading == data
    writer.close()
    await writer.wait_closed()


async def test_a_port_that_refuses_fails_the_first_read(connect):
    client = await connect(speaking("v4.channel.k8s.io", b"\x00P\x00", b"\x01P\x00", b"\x01refused"))
    reader, writer = await client.connect(KEY, 80)
    assert not writer.can_write_eof()
    with pytest.raises(ConnectionResetError, match="refused"):
        await reader.read()


def test_importing_the_client_and_the_image_store_loads_nothing_heavy():
    code = "import sys, covey.client.http, covey.images.service, covey.cli.image; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "yaml", "zstandard", "tarfile"} & set(loaded)
