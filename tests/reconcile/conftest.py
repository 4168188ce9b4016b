import pytest

from covey.api.resources import CONFIG_MAPS
from covey.reconcile.context import Context
from tests.support.objects import new_object
from tests.support.waiting import running


@pytest.fixture
async def context(client):
    context = Context(client)
    async with running(context):
        yield context


@pytest.fixture
async def subject(client):
    return await client.create(CONFIG_MAPS, new_object(CONFIG_MAPS, "subject"))
