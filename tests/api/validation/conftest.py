import pytest_asyncio

from covey.apiserver.local_client import open_local_client


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(tmp_path_factory):
    """One server for a module: nearly all of these writes are dry runs."""
    async with open_local_client(tmp_path_factory.mktemp("api")) as local:
        yield local
