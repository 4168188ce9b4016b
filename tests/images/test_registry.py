"""Token authentication, redirects and faults, from fake registries on loopback."""

import asyncio
import base64
import gzip
import json
import os
import socket
from contextlib import AsyncExitStack

import pytest
import zstandard
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from covey.images.cache import ImageCache
from covey.images.errors import ImageError
from tests.support.images import build, file, tar

CONTENT = os.urandom(200_000)
IMAGE = build(tar(file("data", CONTENT)))
LAYER = IMAGE.contents()[IMAGE.layers[0]]
PAIR = base64.b64encode(b"me:pass:word").decode()


def correct_response(request):
    wanted = request.path.rpartition("/")[2]
    data = IMAGE.contents().get(wanted, IMAGE.manifest)
    if start := request.http_range.start:
        return web.Response(status=206, body=data[start:])
    return web.Response(body=data, headers={"Docker-Content-Digest": IMAGE.digest} if wanted == "1" else {})


def is_layer(request):
    return request.path.endswith(IMAGE.layers[0])


@pytest.fixture
async def serve():
    """A server that asks `handler` first. It has `.requests`, `.address` and `.image`."""
    async with AsyncExitStack() as stack:

        async def serve(handler):
            async def handle(request):
                server.requests.append(request)
                response = await handler(request)
                return correct_response(request) if response is None else response

            server = await stack.enter_async_context(RawTestServer(handle))
            server.requests, server.address = [], f"127.0.0.1:{server.port}"
            server.image = f"{server.address}/team/app:1"
            return server

        yield serve


async def nothing(request):
    return None


def assert_whole(image):
    assert (image.layers[0] / "data").read_bytes() == CONTENT


def assert_no_trace(cache_directory):
    cache = ImageCache(cache_directory)
    assert cache.records() == []
    assert all(path.read_bytes() in IMAGE.blobs.values() for path in cache.blobs.iterdir())
    assert [path.name for path in cache.leases.glob("*/*")] == ["pins"]


def with_token_auth(accepts, uses=100):
    """A registry with a token service. Each token is good for `uses` requests."""
    left = {}

    async def handler(request):
        if request.path == "/token":
            asked = await request.post() if request.method == "POST" else request.query
            assert (asked["service"], asked["scope"]) == ("here", "repository:team/app:pull")
            if (asked.get("refresh_token") or request.headers.get("Authorization")) != accepts:
                return web.Response(status=401)
            left[f"Bearer {(token := f't{len(left)}')}"] = uses
            return web.json_response({"access_token" if request.method == "POST" else "token": token})
        if left.get(shown := request.headers.get("Authorization")):
            left[shown] -= 1
            return None
        challenge = (
            f'Bearer realm="http://{request.host}/token",service=here, scope="repository:team/app:pull"'
        )
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    return handler


def secret(name, address, **entry):
    data = base64.b64encode(json.dumps({"auths": {address: entry}}).encode()).decode()
    return {
        "metadata": {"name": name},
        "type": "kubernetes.io/dockerconfigjson",
        "data": {".dockerconfigjson": data},
    }


def docker_config(tmp_path, **config):
    (tmp_path / "docker").mkdir()
    (tmp_path / "docker/config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(("uses", "tokens"), [(100, 1), (1, 3)])
async def test_anonymous_tokens_are_reused_and_renewed(serve, ensure, uses, tokens):
    server = await serve(with_token_auth(None, uses))
    assert_whole(await ensure(server.image))
    assert sum(request.path == "/token" for request in server.requests) == tokens


async def test_pull_secrets_are_tried_in_turn(serve, ensure):
    server = await serve(with_token_auth(f"Basic {PAIR}"))
    wrong = secret("wrong", server.address, username="me", password="stale")
    broken = {**wrong, "metadata": {"name": "broken"}, "data": {".dockerconfigjson": "e30="}}
    with pytest.raises(ImageError, match=r"access denied: .* needs imagePullSecrets"):
        await ensure(server.image)
    with pytest.raises(
        ImageError, match='Secret "wrong" was refused; Secret "broken" does not hold'
    ) as caught:
        await ensure(server.image, secrets=[wrong, broken])
    assert "stale" not in str(caught.value)
    assert_whole(await ensure(server.image, secrets=[wrong, secret("right", server.address, auth=PAIR)]))


@pytest.mark.parametrize(
    ("entry", "accepts"), [({"auth": PAIR}, f"Basic {PAIR}"), ({"identitytoken": "r"}, "r")]
)
async def test_dockers_logins_are_used(serve, ensure, tmp_path, entry, accepts):
    server = await serve(with_token_auth(accepts))
    docker_config(tmp_path, auths={f"http://{server.address}/v1/": entry})
    assert_whole(await ensure(server.image))


async def test_a_credential_helper_answers_a_basic_challenge(serve, ensure, tmp_path, monkeypatch):
    async def handler(request):
        if request.headers.get("Authorization") != f"Basic {PAIR}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        return None

    server = await serve(handler)
    docker_config(tmp_path, credsStore="unused", credHelpers={server.address: "test"})
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(ImageError, match="cannot run docker-credential-test"):
        await ensure(server.image)
    answer = json.dumps({"Username": "me", "Secret": "pass:word"})
    (helper := tmp_path / "docker-credential-test").write_text(
        f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {server.address}' ] && echo '{answer}'\n"
    )
    helper.chmod(0o755)
    assert_whole(await ensure(server.image))


async def test_a_redirect_keeps_its_signature_and_drops_the_token(serve, ensure):
    storage, check = await serve(nothing), with_token_auth(None)

    async def handler(request):
        if (refusal := await check(request)) is not None or "/blobs/" not in request.path:
            return refusal
        location = f"http://{storage.address}{request.path}?signed=a%2Fb%7E%3D"
        return web.Response(status=307, headers={"Location": location})

    assert_whole(await ensure((await serve(handler)).image))
    seen = {
        (URL(r.raw_path, encoded=True).raw_query_string, r.headers.get("Authorization"))
        for r in storage.requests
    }
    assert seen == {("signed=a%2Fb%7E%3D", None)}


async def test_a_challenge_after_a_redirect_gets_no_login(serve, ensure):
    storage = await serve(with_token_auth(f"Basic {PAIR}"))

    async def handler(request):
        return web.Response(status=302, headers={"Location": f"http://{storage.address}{request.path}"})

    server = await serve(handler)
    with pytest.raises(ImageError, match="401"):
        await ensure(server.image, secrets=[secret("login", server.address, auth=PAIR)])
    assert {request.headers.get("Authorization") for request in storage.requests} == {None}


async def test_a_challenge_after_a_redirect_is_answered_anonymously(serve, ensure):
    storage = await serve(with_token_auth(None))

    async def handler(request):
        return web.Response(status=307, headers={"Location": f"http://{storage.address}{request.path}"})

    server = await serve(handler)
    assert_whole(await ensure(server.image))
    assert {request.headers.get("Authorization") for request in server.requests} == {None}


async def test_an_expired_login_does_not_bar_a_public_image(serve, ensure, tmp_path):
    server = await serve(with_token_auth(None))
    docker_config(tmp_path, auths={server.address: {"auth": PAIR}})
    assert_whole(await ensure(server.image))


async def test_a_refusal_keeps_the_registrys_explanation(serve, ensure):
    check = with_token_auth("nobody")

    async def handler(request):
        if request.path == "/token" and "Authorization" in request.headers:
            return web.json_response({"errors": [{"message": "the token has expired"}]}, status=401)
        return await check(request)

    server = await serve(handler)
    with pytest.raises(ImageError, match="the token has expired"):
        await ensure(server.image, secrets=[secret("old", server.address, auth=PAIR)])


@pytest.mark.parametrize(
    ("encoding", "encode"), [("gzip", gzip.compress), ("zstd", zstandard.compress), ("gzip", None)]
)
async def test_a_content_encoding_is_undone_unless_it_is_the_layers_own(serve, ensure, encoding, encode):
    async def handler(request):
        response = correct_response(request)
        if encode or is_layer(request):
            response.body = (encode or bytes)(response.body)
            response.headers["Content-Encoding"] = encoding
        return response

    assert_whole(await ensure((await serve(handler)).image))


async def test_a_download_goes_on_while_bytes_arrive(serve, ensure):
    async def handler(request):
        if is_layer(request):
            start = request.http_range.start or 0
            return web.Response(status=206 if start else 200, body=LAYER[start : start + 20_000])
        return None

    assert_whole(await ensure((await serve(handler)).image))


async def send_half(request):
    response = web.StreamResponse(headers={"Content-Length": str(len(LAYER))})
    await response.prepare(request)
    await response.write(LAYER[: len(LAYER) // 2])
    return response


@pytest.mark.parametrize("has_ranges", [True, False])
async def test_a_cut_download_resumes(serve, ensure, has_ranges):
    arrived = asyncio.Event()

    async def handler(request):
        if is_layer(request) and not arrived.is_set():
            response = await send_half(request)
            await arrived.wait()
            request.transport.close()
            return response
        return web.Response(body=LAYER) if is_layer(request) and not has_ranges else None

    server = await serve(handler)
    assert_whole(await ensure(server.image, on_progress=lambda line: line.endswith("MB") and arrived.set()))
    assert server.requests[-1].http_range.start > 0


async def test_a_busy_registry_is_asked_again(serve, ensure):
    statuses = [503, 429]

    async def handler(request):
        return web.Response(status=statuses.pop(), headers={"Retry-After": "0"}) if statuses else None

    assert_whole(await ensure((await serve(handler)).image))


async def cut(request):
    response = await send_half(request)
    request.transport.close()
    return response


def answering(**response):
    async def handler(request):
        return web.Response(**response)

    return handler


FAULTS = {  # what is asked for, how it is answered, and the cause that the pod shows
    "cut": ("layer", cut, "cut short"),
    "altered": (
        "layer",
        answering(body=LAYER[::-1]),
        f"wrong digest: a download should be {IMAGE.layers[0]}",
    ),
    "endless": ("layer", answering(body=LAYER * 2), "larger than the"),
    "lost": ("layer", answering(status=404), f"fetching {IMAGE.layers[0]}: 404"),
    "loop": (
        "layer",
        answering(status=307, headers={"Location": f"./{IMAGE.layers[0]}"}),
        "more than 10 redirects",
    ),
    "down": (
        "manifest",
        answering(status=500, text='{"errors": [{"message": "\\u001b[2J"}]}'),
        r"500 .*\(\?\[2J",
    ),
    "page": ("manifest", answering(text="<html>"), "the manifest is malformed"),
    "huge": ("manifest", answering(body=bytes(5 << 20)), "larger than 4194304 bytes"),
    "ancient": ("manifest", answering(text='{"schemaVersion": 1}'), "not of schema 2"),
    "swapped": (
        "manifest",
        answering(body=IMAGE.manifest + b" ", headers={"Docker-Content-Digest": IMAGE.digest}),
        "wrong digest: the manifest",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_is_named_and_leaves_the_cache_sound(serve, ensure, cache_directory, fault):
    (target, answer, cause), fixed = FAULTS[fault], False

    async def handler(request):
        return await answer(request) if not fixed and (target == "manifest" or is_layer(request)) else None

    server = await serve(handler)
    with pytest.raises(ImageError, match=cause) as caught:
        await ensure(server.image)
    assert caught.value.reason == "ErrImagePull"
    assert_no_trace(cache_directory)
    fixed = True
    assert_whole(await ensure(server.image))


async def test_a_manifest_must_match_the_digest_asked_for(serve, ensure):
    server = await serve(nothing)
    with pytest.raises(ImageError, match="wrong digest: the manifest should be sha256:000"):
        await ensure(f"{server.image}@sha256:{'0' * 64}")


async def test_a_cancelled_pull_leaves_nothing(serve, ensure, cache_directory):
    stalled = asyncio.Event()

    async def handler(request):
        if is_layer(request):
            await send_half(request)
            stalled.set()
            await asyncio.Future()

    pulling = asyncio.create_task(ensure((await serve(handler)).image))
    await stalled.wait()
    pulling.cancel()
    await asyncio.wait([pulling])
    assert_no_trace(cache_directory)


async def test_always_asks_only_for_the_digest_and_fails_without_the_registry(serve, ensure):
    server = await serve(nothing)
    image = await ensure(server.image)
    server.requests.clear()
    assert await ensure(server.image, "Always") == image
    assert [request.method for request in server.requests] == ["HEAD"]
    await server.close()
    with socket.socket() as holder:  # keeps the port ours, and closed
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", int(server.address.partition(":")[2])))
        with pytest.raises(ImageError, match=r"cannot connect to .*imagePullPolicy: IfNotPresent"):
            await ensure(server.image, "Always")
