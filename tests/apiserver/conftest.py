import json
import ssl
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import aiohttp
import pytest

from tests.support.api import ApiServer


@dataclass
class Http:
    """Plain requests, with the server's certificate verified."""

    served: ApiServer
    session: aiohttp.ClientSession
    tls: ssl.SSLContext
    token: str

    def using(self, token):
        return replace(self, token=token)

    def open(self, method, path, body=None, media="application/json", **headers):
        data = body if body is None or not isinstance(body, dict | list) else json.dumps(body)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Content-Type": media} | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        return self.session.request(method, self.served.url + path, data=data, headers=headers, ssl=self.tls)

    async def __call__(self, *args, **headers):
        """The status code and the decoded body."""
        async with self.open(*args, **headers) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.text())

    @asynccontextmanager
    async def watch(self, path, **headers):
        """Yields a function that reads the next event, or None at the end."""

        async def read():
            line = await response.content.readline()
            return json.loads(line) if line else None

        async with self.open("GET", f"{path}{'&' if '?' in path else '?'}watch=true", **headers) as response:
            assert response.status == 200, await response.text()
            yield read


@pytest.fixture
async def http(served):
    credentials = served.client.credentials
    tls = ssl.create_default_context(cadata=credentials.ca_pem)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    async with aiohttp.ClientSession() as session:
        yield Http(served, session, tls, credentials.admin_token)
