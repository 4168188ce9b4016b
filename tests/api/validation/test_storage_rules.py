import pytest

from covey.api.errors import Invalid
from covey.api.resources import PVS
from covey.api.volumes import DRIVER
from tests.api.validation.storage_cases import SharedStorageTests
from tests.e2e.storage import volume

pytestmark = pytest.mark.asyncio(loop_scope="module")


class TestStorage(SharedStorageTests):
    pass


@pytest.mark.parametrize("handle", ["..", "../../pods", "a_b_../" + "0" * 33, "/etc"])
async def test_a_handle_of_coveys_own_driver_cannot_lead_out_of_claims(client, handle):
    with pytest.raises(Invalid, match="must be the name of a directory"):
        await client.create(PVS, volume("v", {"csi": {"driver": DRIVER, "volumeHandle": handle}}))
