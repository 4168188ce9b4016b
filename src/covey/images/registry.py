"""A client for the pull half of the OCI distribution protocol, with Docker's token authentication."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing
from typing import BinaryIO, TypeVar

import aiohttp
import orjson
from yarl import URL

from covey.api.objects import Obj
from covey.client.proxy_env import is_loopback
from covey.images.content_encoding import decoded_chunks, encoding_of
from covey.images.credentials import Credential, credentials_from_docker_config, credentials_from_secrets
from covey.images.errors import BadImage
from covey.images.manifests import MANIFEST_TYPES, Descriptor, Digester, digest_of, parsing
from covey.images.reference import DEFAULT_REGISTRY, DIGEST, Reference
from covey.images.transport import (
    NotTlsError,
    RegistryTransport,
    TransientError,
    read_document,
    response_error,
    same_origin,
    translate_network_errors,
)
from covey.linux.threads import ThreadPool

_POOL = ThreadPool("logins", 4)
_Result = TypeVar("_Result")
RETRY_DELAYS = (0.1, 0.4, 1.5)
_ACCEPT = {"Accept": ", ".join(MANIFEST_TYPES)}
_PARAMETER = re.compile(r'([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')


def registry_url(reference: Reference) -> URL:
    host = "registry-1.docker.io" if reference.registry == DEFAULT_REGISTRY else reference.registry
    with parsing("the registry's address"):
        return URL(f"https://{host}/v2/{reference.path}/")


class _MaybeMislabelled(Exception):
    """A decoded blob was wrong. Some stores give a compressed layer, as it is, a Content-Encoding."""


class Repository:
    def __init__(self, reference: Reference, secrets: Sequence[Obj], offline: bool) -> None:
        self._reference, self._secrets = reference, secrets
        self._base = registry_url(reference)
        self._transport = RegistryTransport(
            registry_is_loopback=is_loopback(self._base.host or ""), offline=offline
        )
        self._authorization = ""
        self._credentials: list[Credential] | None = None
        self._credential_problems: list[str] = []

    async def aclose(self) -> None:
        await self._transport.close()

    async def current_digest(self) -> str | None:
        """Returns the tag's digest, if the registry gives it. It uses HEAD, which rate limits ignore."""

        async def attempt() -> str | None:
            with closing(
                await self._get(f"manifests/{self._reference.version}", _ACCEPT, "HEAD")
            ) as response:
                return response.headers.get("Docker-Content-Digest") if response.status == 200 else None

        return await _retrying(attempt)

    async def manifest(self, version: str) -> tuple[str, bytes]:
        """Returns the digest and the content of the manifest with this tag or digest."""

        async def attempt() -> tuple[str, bytes]:
            response = await self._get(f"manifests/{version}", _ACCEPT)
            if response.status != 200:
                raise await response_error(
                    response, "not found" if response.status == 404 else "fetching the manifest"
                )
            data = await read_document(response)
            claimed = version if ":" in version else response.headers.get("Docker-Content-Digest", "")
            if not DIGEST.fullmatch(claimed) or "manifest.v1+prettyjws" in response.content_type:
                return digest_of(data), data
            if (actual := digest_of(data, claimed)) != claimed:
                raise BadImage(f"wrong digest: the manifest should be {claimed}, but is {actual}")
            return claimed, data

        return await _retrying(attempt)

    async def download(self, blob: Descriptor, file: BinaryIO, on_size: Callable[[int], None]) -> None:
        """Downloads a blob, resuming after interruptions. On return, `file` holds exactly the blob."""
        try:
            await self._download(blob, file, on_size, decode=True)
        except _MaybeMislabelled:
            await self._download(blob, file, on_size, decode=False)

    async def _download(
        self, blob: Descriptor, file: BinaryIO, on_size: Callable[[int], None], *, decode: bool
    ) -> None:
        digester, encoding = Digester(blob.digest), ""

        async def attempt() -> None:
            nonlocal digester, encoding
            rest = {"Range": f"bytes={digester.size}-"} if 0 < digester.size < blob.size else {}
            response = await self._get(f"blobs/{blob.digest}", rest)
            if response.status == 200:
                digester = Digester(blob.digest)
                file.seek(0)
                file.truncate()
            elif response.status != 206:
                raise await response_error(response, f"fetching {blob.digest}")
            encoding = encoding_of(response) if decode else ""
            with closing(response), translate_network_errors(response.url):
                async for chunk in decoded_chunks(response, encoding):
                    digester.update(chunk)
                    if digester.size > blob.size:
                        raise BadImage(f"{blob.digest} is larger than the {blob.size} bytes of its manifest")
                    file.write(chunk)
                    on_size(digester.size)
            if digester.size < blob.size:
                raise TransientError(f"the download was cut short at {digester.size} of {blob.size} bytes")

        try:
            await _retrying(attempt, lambda: digester.size)
            digester.verify(blob.digest, "a download")
        except BadImage:
            if encoding:
                raise _MaybeMislabelled from None
            raise

    async def _get(
        self, path: str, headers: Mapping[str, str], method: str = "GET"
    ) -> aiohttp.ClientResponse:
        response = await self._get_from_registry(path, headers, method)
        if response.status != 401 or not (challenge := _bearer_challenge(response)):
            return response
        # This challenge is from wherever a redirect led, which must not get the registry's login.
        response.close()
        return await self._transport.send(
            method, response.url, headers, await self._token(challenge, None, []) or ""
        )

    async def _get_from_registry(
        self, path: str, headers: Mapping[str, str], method: str
    ) -> aiohttp.ClientResponse:
        response = await self._send(method, path, headers, self._authorization)
        if response.status != 401 or not same_origin(response.url, self._base):
            return response
        challenge, refusals = _bearer_challenge(response), [await response_error(response, "it answered")]
        credentials = await self._find_credentials()
        for credential in (*credentials, None):  # a public image needs no login, so an expired one is no bar
            authorization = (
                await self._token(challenge, credential, refusals)
                if challenge
                else credential and credential.basic
            )
            if authorization:
                response = await self._send(method, path, headers, authorization)
                if response.status not in (401, 403) or not same_origin(response.url, self._base):
                    self._authorization = authorization
                    return response
                refusals.append(await response_error(response, "it answered"))
        tried = ", ".join(dict.fromkeys(credential.source for credential in credentials))
        cause = (
            f"the login from {tried} was refused"
            if credentials
            else "it needs imagePullSecrets or `docker login`"
        )
        answers = dict.fromkeys(map(str, refusals[1:] or refusals))
        causes = "; ".join(
            [f"the repository does not exist, or {cause}", *self._credential_problems, *answers]
        )
        raise BadImage(f"access denied: {causes}")

    async def _send(
        self, method: str, path: str, headers: Mapping[str, str], authorization: str
    ) -> aiohttp.ClientResponse:
        base = self._base
        try:
            return await self._transport.send(method, base / path, headers, authorization)
        except NotTlsError:
            if base.scheme == "http" or not is_loopback(base.host or ""):
                raise
        except TransientError:
            # With no port given, a local registry is as likely on 80 as on 443.
            if base.scheme == "http" or not is_loopback(base.host or "") or base.explicit_port:
                raise
        self._base = base.with_scheme("http")
        return await self._transport.send(method, self._base / path, headers, authorization)

    async def _find_credentials(self) -> list[Credential]:
        if self._credentials is None:
            credentials, self._credential_problems = credentials_from_secrets(self._secrets, self._reference)
            try:
                credentials += await _POOL.run(credentials_from_docker_config, self._reference)
            except BadImage as problem:  # a public image must not need a working helper
                self._credential_problems.append(str(problem))
            self._credentials = list(dict.fromkeys(credentials))
        return self._credentials

    async def _token(
        self, challenge: str, credential: Credential | None, refusals: list[BadImage]
    ) -> str | None:
        """Returns an Authorization header, or adds the token service's refusal to `refusals`."""
        given = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(challenge)}
        with parsing("the registry's challenge"):
            realm = URL(given["realm"])
        asked = {"scope": given.get("scope") or f"repository:{self._reference.path}:pull"}
        asked |= {"service": given["service"]} if "service" in given else {}
        if credential and credential.identity_token:
            grant = {
                "grant_type": "refresh_token",
                "refresh_token": credential.identity_token,
                "client_id": "covey",
            }
            response = await self._transport.send("POST", realm, {}, form=asked | grant)
        else:
            response = await self._transport.send(
                "GET", realm.update_query(asked), {}, credential.basic if credential else ""
            )
        if response.status in (400, 401, 403):
            refusals.append(await response_error(response, "its token service answered"))
            return None
        if response.status != 200:
            raise await response_error(response, "fetching a token")
        data = await read_document(response)
        with parsing("the token service's answer"):
            answer = orjson.loads(data)
            return f"Bearer {answer.get('access_token') or answer['token']}"


def _bearer_challenge(response: aiohttp.ClientResponse) -> str:
    return next(
        (c for c in response.headers.getall("WWW-Authenticate", []) if c.lower().startswith("bearer")), ""
    )


async def _retrying(
    attempt: Callable[[], Awaitable[_Result]], progress: Callable[[], int] = lambda: 0
) -> _Result:
    """An attempt that gets further than any before it starts the count of failures afresh."""
    failures = furthest = 0
    while True:
        try:
            return await attempt()
        except TransientError as error:
            if progress() > furthest:
                failures, furthest = 0, progress()
            if failures == len(RETRY_DELAYS):
                raise
            await asyncio.sleep(RETRY_DELAYS[failures] if error.delay is None else error.delay)
            failures += 1
