"""Supplies the client's bearer token and TLS certificate, from a kubeconfig's data, files or exec plugin."""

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
from covey.client.kubeconfig import DataOrFile, ExecPlugin, RestConfig
from covey.linux.syscalls import memfd_create

REREAD_SECONDS = 60
PLUGIN_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Credential:
    token: str = field(default="", repr=False)
    #: A certificate chain and its key, as PEM.
    certificate: bytes = field(default=b"", repr=False)
    expires: float = field(default=math.inf, compare=False)


class CredentialProvider:
    """Caches the credential, and loads it again when a file may have rotated or a plugin's has expired."""

    def __init__(self, config: RestConfig) -> None:
        self._config = config
        self._current: Credential | None = None
        self._renewing = asyncio.Lock()

    async def current(self, refused: Credential | None = None) -> Credential:
        """The credential to send. It is renewed if it has expired or is the one that the server `refused`.
        Concurrent callers share one renewal."""
        async with self._renewing:
            if self._current is None or self._current is refused or self._current.expires <= time.time():
                self._current = await self._load()
            return self._current

    async def _load(self) -> Credential:
        config = self._config
        sources = (config.token, config.certificate, config.key)
        if config.plugin and not any(sources):
            return await _run_exec_plugin(config.plugin)
        try:
            return _read_credential(config)
        except Unauthorized:
            if self._current is None:
                raise
            return self._current  # a rotation is half done, and the next request looks again


def _read_credential(config: RestConfig) -> Credential:
    """Raises `Unauthorized` for what a rotation can leave for a moment: a file that is missing, empty or
    padded with zeros, or a certificate beside another's key."""
    sources = (config.token, config.certificate, config.key)
    token, certificate, key = map(_read_source, sources)
    rotates = any(isinstance(source, Path) for source in sources)
    credential = Credential(
        token.decode(errors="replace").strip(),
        certificate + b"\n" + key if certificate else b"",
        time.time() + REREAD_SECONDS if rotates else math.inf,
    )
    if not credential.token.isprintable():
        raise Unauthorized("the bearer token holds a control character")
    if rotates and certificate and config.server.startswith("https:"):
        _load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), credential.certificate)
    return credential


def _read_source(source: DataOrFile | None) -> bytes:
    if not isinstance(source, Path):
        return source or b""
    try:
        content = source.read_bytes()
    except OSError as error:
        raise Unauthorized(f"cannot read the credentials: {error}") from None
    if not content.strip():
        raise Unauthorized(f"cannot read the credentials: {source} is empty")
    return content


async def _run_exec_plugin(plugin: ExecPlugin) -> Credential:
    name = f"the credential plugin {plugin.argv[0]}"
    spec = {"interactive": False, **({"cluster": plugin.cluster} if plugin.cluster else {})}
    exec_info = orjson.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    env = {**os.environ, **dict(plugin.env), "KUBERNETES_EXEC_INFO": exec_info.decode()}
    try:
        # Standard error is inherited, because that is where a plugin asks its user to log in.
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
        return _parse_exec_credential(output)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Unauthorized(f"{name} printed no ExecCredential with a token or a certificate") from None


def _parse_exec_credential(output: bytes) -> Credential:
    status = orjson.loads(output)["status"]
    certificate = status.get("clientCertificateData")
    expiry = status.get("expirationTimestamp")
    token = (status.get("token") or "").strip()
    if not token and not certificate:
        raise ValueError("no credential")
    return Credential(
        token,
        f"{certificate}\n{status['clientKeyData']}".encode() if certificate else b"",
        parse_time(expiry) if expiry else math.inf,
    )


def tls_context(config: RestConfig, certificate: bytes) -> ssl.SSLContext:
    """A TLS context that verifies the server as `config` says, and presents `certificate` if there is one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if not config.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif config.ca:
            context.load_verify_locations(cadata=config.ca.decode("ascii", errors="ignore"))
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as Go: any given certificate is a root
        else:
            context.load_default_certs()
    except (ssl.SSLError, ValueError) as error:
        raise Unauthorized(f"the certificate authority is not usable: {error}") from None
    if certificate:
        _load_certificate(context, certificate)
    return context


def _load_certificate(context: ssl.SSLContext, certificate: bytes) -> None:
    # OpenSSL reads keys only from files, and this one must not touch a disk.
    with open(memfd_create("client-key"), "wb", buffering=0) as file:
        file.write(certificate)
        try:
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
        except ssl.SSLError as error:
            raise Unauthorized(f"the client certificate or its key is not usable: {error}") from None
