"""The HTTP client for pulls. It restricts where requests may go and where credentials are sent."""

import functools
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import aiohttp
import orjson
from yarl import URL

from covey.client.headers import retry_after
from covey.client.proxy_env import is_loopback, proxy_for
from covey.images.content_encoding import decoded_chunks, encoding_of
from covey.images.errors import BadImage, sanitize
from covey.images.manifests import MAX_DOCUMENT_BYTES
from covey.linux.threads import ThreadPool

CONNECT_SECONDS = 15
SILENCE_SECONDS = 60
_MAX_REDIRECTS = 10
_POOL = ThreadPool("certificates")


class TransientError(BadImage):
    """A failure that is worth retrying, after `delay` seconds if the server gave Retry-After."""

    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class NotTlsError(BadImage):
    """The server did not answer with TLS."""


def why_url_is_forbidden(url: URL, *, registry_is_loopback: bool, offline: bool) -> str | None:
    """Returns why a pull may not request this URL, or None. It applies to redirects and token servers too."""
    local = is_loopback(url.host or "")
    if url.scheme not in ("http", "https") or not url.host:
        return "the registry named an address that is not an http or https URL"
    if offline and not local:
        return f"--offline allows only registries on loopback, and {sanitize(url.host)} is not"
    if local and not registry_is_loopback:
        return "a remote registry may not direct covey to this machine"
    if url.scheme == "http" and not local:
        return f"the registry directed covey to {sanitize(url.host)} without TLS"
    return None


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Verifies as Go does. From Python 3.13 on, the default context refuses most home-made authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_default_certs()
    return context


class RegistryTransport:
    def __init__(self, *, registry_is_loopback: bool, offline: bool) -> None:
        self._registry_is_loopback, self._offline = registry_is_loopback, offline
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
            headers={"User-Agent": "covey", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,  # digests are of the bytes as stored
            max_field_size=64 * 1024,  # signed URLs are long
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        authorization: str = "",
        form: Mapping[str, str] | None = None,
    ) -> aiohttp.ClientResponse:
        """Follows redirects. The authorization and the form go only to the origin of `url`."""
        first = url
        for _ in range(_MAX_REDIRECTS):
            if why := why_url_is_forbidden(
                url, registry_is_loopback=self._registry_is_loopback, offline=self._offline
            ):
                raise BadImage(why)
            trusted = same_origin(url, first)
            # As in Docker, a certificate on loopback may be self-signed.
            tls = None if is_loopback(url.host or "") else await _POOL.run(_tls_context)
            with translate_network_errors(url):
                response = await self._session.request(
                    method,
                    url,
                    headers={**headers, "Authorization": authorization}
                    if trusted and authorization
                    else headers,
                    data=form if trusted else None,
                    allow_redirects=False,
                    proxy=proxy_for(str(url), os.environ),
                    ssl=tls or False,
                )
                if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                    return response
                response.close()
                # The location is not re-encoded, because it may be signed.
                url = url.join(URL(response.headers["Location"], encoded=True))
        raise BadImage(f"more than {_MAX_REDIRECTS} redirects")


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


@contextmanager
def translate_network_errors(url: URL) -> Iterator[None]:
    """Turns network errors into BadImage. Messages name only the host, as a URL may hold a signature."""
    host = sanitize(url.host_port_subcomponent)
    try:
        yield
    except aiohttp.ClientHttpProxyError as error:
        proxy = sanitize(error.request_info.real_url.host_port_subcomponent)
        message = f"the proxy {proxy} answered {error.status} {sanitize(error.message)} when asked for {host}"
        if error.status == 407:
            raise BadImage(f"{message}: put its login in HTTPS_PROXY") from None
        raise TransientError(message) from None
    except aiohttp.ClientProxyConnectionError as error:
        raise TransientError(
            f"cannot connect to the proxy {error.host}:{error.port}: {error.os_error}"
        ) from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise BadImage(f"the certificate of {host} is not trusted: {error.certificate_error}") from None
    except (aiohttp.ClientSSLError, ssl.SSLError):
        raise NotTlsError(f"{host} does not speak TLS") from None
    except aiohttp.ClientConnectorError as error:
        raise TransientError(f"cannot connect to {host}: {error.os_error}") from None
    except aiohttp.ClientPayloadError:
        raise TransientError(f"the download from {host} was cut short") from None
    except TimeoutError:
        raise TransientError(f"{host} timed out") from None
    except ValueError:
        raise BadImage(f"{host} sent an unusable address or token") from None
    except aiohttp.ClientError as error:
        raise TransientError(f"the connection to {host} failed: {type(error).__name__}") from None


async def read_document(response: aiohttp.ClientResponse) -> bytes:
    data = bytearray()
    with closing(response), translate_network_errors(response.url):
        async for chunk in decoded_chunks(response, encoding_of(response)):
            data += chunk
            if len(data) > MAX_DOCUMENT_BYTES:
                raise BadImage(f"the registry's answer is larger than {MAX_DOCUMENT_BYTES} bytes")
    return bytes(data)


async def response_error(response: aiohttp.ClientResponse, what: str) -> BadImage:
    message = f"{what}: {response.status} {sanitize(response.reason)}"
    with suppress(BadImage, KeyError, TypeError, ValueError):
        errors = orjson.loads(await read_document(response))["errors"]
        message += f" ({sanitize('; '.join(error['message'] for error in errors))})"
    if response.status in (408, 429, 500, 502, 503, 504):
        return TransientError(message, retry_after(response.headers))
    return BadImage(message)
