import pytest

from tests.control.plane import prepare


@pytest.fixture
async def idle_plane(client):
    return await prepare(client)


@pytest.fixture
async def plane(idle_plane, caplog):
    async with idle_plane.running():
        yield idle_plane
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
