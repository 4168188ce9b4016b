from covey.api.objects import uid_of
from covey.api.resources import CONFIG_MAPS, SERVICE_ACCOUNTS
from tests.support.control_plane import CA


async def test_the_default_account_and_root_certificate_come_back(control_plane):
    await control_plane.until(CONFIG_MAPS, "kube-root-ca.crt", lambda found: found["data"] == {"ca.crt": CA})
    await control_plane.patch(CONFIG_MAPS, "kube-root-ca.crt", data={"ca.crt": "another"})
    await control_plane.until(CONFIG_MAPS, "kube-root-ca.crt", lambda found: found["data"] == {"ca.crt": CA})
    before = await control_plane.get(SERVICE_ACCOUNTS, "default")
    await control_plane.delete(SERVICE_ACCOUNTS, "default")
    await control_plane.until(SERVICE_ACCOUNTS, "default", lambda account: uid_of(account) != uid_of(before))
