import pytest

from covey.api.errors import CoveyError, MethodNotAllowed
from covey.embedded.kubelet_requests import request_grace, request_rules


class OlderCluster:
    async def post_and_wait(self, path, body):
        raise MethodNotAllowed("the server does not allow this method on the requested resource")


@pytest.mark.parametrize(("send", "value"), [(request_grace, "pod"), (request_rules, {})])
async def test_a_cluster_of_an_older_release_is_named_as_the_cause(send, value):
    with pytest.raises(CoveyError, match="an older covey started this cluster"):
        await send(OlderCluster(), value)
