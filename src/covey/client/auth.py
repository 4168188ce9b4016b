"""The token and certificate to present now. Files rotate and plugins' answers expire."""

import asyncio
import math
import os
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from covey.api.errors import Unauthorized
from covey.api.objects import parse_time
from covey.client.kubeconfig import Connection, ExecPlugin, Material
from covey.linux.syscalls import memfd_create

REREAD_SECONDS = 60
PLUGIN_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Identity:
    token: str = field(default="", repr=False)
    #: A certificate chain and its key, as PEM.
    certificate: bytes = field(default=b"", repr=False)
    expires: float = field(default=math.inf, compare=False)


class Identities:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._current: Identity | None = None
        self._renewing = asyncio.Lock()

    async def current(self, refused: Identity | None = None) -> Identity:
        """Renewed if it has expired or is the one that the server `refused`; once, however many ask."""
        async with self._renewing:
            if self._current is None or self._current is refused or self._current.expires <= time.time():
                self._current = await self._obtain()
            return self._current

    async def _obtain(self) -> Identity:
        connection = self._connection
        sources = (connection.token, connection.certificate, connection.key)
        if connection.plugin and not any(sources):
            return await _ask(connection.plugin)
        try:
            token, certificate, key = map(_content, sources)
        except OSError as error:
            if self._current is None:
                raise Unauthorized(f"cannot read the credentials: {error}") from None
            return self._current  # a rotation may be half done
        rotates = any(isinstance(source, Path) for source in sources)
        return Identity(
            token.decode(errors="replace").strip(),
            certificate + b"\n" + key if certificate else b"",
            time.time() + REREAD_SECONDS if rotates else math.inf,
        )


def _content(material: Material | None) -> bytes:
    return material.read_bytes() if isinstance(material, Path) else material or b""


async def _ask(plugin: ExecPlugin) -> Identity:
    name = f"the credential plugin {plugin.argv[0]}"
    spec = {"interactive": False, **({"cluster": plugin.cluster} if plugin.cluster else {})}
    question = orjson.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    env = {**os.environ, **dict(plugin.env), "KUBERNETES_EXEC_INFO": question.decode()}
    try:
        # Its standard error is ours: that is where a plugin asks its user to log in.
        process = await asyncio.create_subprocess_exec(
            *plugin.argv, env=env, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
        )
    except OSError as error:
        raise Unauthorized(f"cannot run {name}: {error.strerror}. {plugin.install_hint}".strip()) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), PLUGIN_SECONDS)
    except TimeoutError:
        raise Unauthorized(f"{name} gave no answer in {PLUGIN_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise Unauthorized(f"{name} failed with exit code {process.returncode}")
    try:
        return _answer(output)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Unauthorized(f"{name} printed no ExecCredential with a token or a certificate") from None


def _answer(output: bytes) -> Identity:
    status = orjson.loads(output)["status"]
    certificate = status.get("clientCertificateData")
    expiry = status.get("expirationTimestamp")
    return Identity(
        (status.get("token") or "" if certificate else status["token"]).strip(),
        f"{certificate}\n{status['clientKeyData']}".encode() if certificate else b"",
        parse_time(expiry) if expiry else math.inf,
    )


def tls_context(connection: Connection, certificate: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not connection.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif connection.ca:
            context.load_verify_locations(cadata=connection.ca.decode("ascii", errors="ignore"))
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as Go: any given certificate is a root
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError) as error:
        raise Unauthorized(f"the certificate authority is not usable: {error}") from None
    if certificate:
        # OpenSSL reads keys only from files, and this one must not touch a disk.
        with open(memfd_create("client-key"), "wb", buffering=0) as file:
            file.write(certificate)
            try:
                context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
            except ssl.SSLError as error:
                raise Unauthorized(f"the client certificate or its key is not usable: {error}") from None
    return context
