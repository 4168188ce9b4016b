import pytest
import pytest_asyncio

from covey.api.resources import CRDS
from tests.api.validation.cases import SharedVerdicts
from tests.api.validation.custom_resource_cases import DEFINITION, SharedSchemaVerdicts

pytestmark = pytest.mark.asyncio(loop_scope="module")


class TestBuiltInKinds(SharedVerdicts):
    pass


class TestCustomResources(SharedSchemaVerdicts):
    @pytest_asyncio.fixture(scope="class", loop_scope="module", autouse=True)
    @classmethod
    async def _defined(cls, client):
        await client.create(CRDS, DEFINITION)
