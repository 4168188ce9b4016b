"""A fresh API server, in-process or on TLS."""

import asyncio
import json
import os
import socket
from base64 import b64encode
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, CompletedProcess

import pytest

from covey.apiserver.local_client import LocalClient, open_local_client
from tests.support.programs import program


@dataclass
class ApiServer:
    client: LocalClient
    url: str
    kubeconfig: Path

    async def run(self, name, *args, input=None, check=True):
        """Run a client program against this server. The result has text `stdout` and `stderr`."""
        home = str(self.kubeconfig.parent)
        env = {**os.environ, "KUBECONFIG": str(self.kubeconfig), "HOME": home}
        argv = [program(name), *map(str, args)]
        process = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env)
        try:
            out, err = await process.communicate(input.encode() if isinstance(input, str) else input or b"")
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        result = CompletedProcess(argv, process.returncode, out.decode(), err.decode())
        assert not check or result.returncode == 0, f"{name} {args}: {result.stderr}"
        return result

    async def kubectl(self, *args, input=None, check=True):
        return await self.run("kubectl", *args, input=input, check=check)


@asynccontextmanager
async def serving(client, directory, streams=None):
    from covey.apiserver.http.server import serve

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        authority = b64encode(client.credentials.ca_pem.encode()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "t", "cluster": {"server": url, "certificate-authority-data": authority}}],
            "users": [{"name": "t", "user": {"token": client.credentials.admin_token}}],
            "contexts": [{"name": "t", "context": {"cluster": "t", "user": "t"}}],
            "current-context": "t",
        }
        path = directory / "kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        async with serve(client, [listener], streams):
            yield ApiServer(client, url, path)


@pytest.fixture
async def client(tmp_path_factory):
    async with open_local_client(tmp_path_factory.mktemp("api")) as local:
        yield local


@pytest.fixture
async def served(client, tmp_path_factory):
    async with serving(client, tmp_path_factory.mktemp("home")) as server:
        yield server
