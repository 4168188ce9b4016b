import pytest
import pytest_asyncio

from covey.api.resources import CRDS
from tests.api.validation.cases import SharedValidationTests
from tests.api.validation.custom_resource_cases import DEFINITION, SharedCustomResourceTests

pytestmark = pytest.mark.asyncio(loop_scope="module")


class TestBuiltInKinds(SharedValidationTests):
    pass


class TestCustomResources(SharedCustomResourceTests):
    @pytest_asyncio.fixture(scope="class", loop_scope="module", autouse=True)
    @classmethod
    async def _defined(cls, client):
        await client.create(CRDS, DEFINITION)
