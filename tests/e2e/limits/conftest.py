"""Each test runs with cgroups, where this machine offers them, and again with covey watching memory."""

from itertools import count

import pytest

from covey import Cluster
from covey.embedded.cgroup_check import check_limits
from covey.linux.cgroups.host import SWITCH
from tests.e2e.limits.pods import MAX_PIDS
from tests.e2e.pods.namespace import PodNamespace, core_object

_numbers = count()


@pytest.fixture(scope="module", params=["cgroup", "watched"])
def mode(request):
    if request.param == "cgroup" and (problem := check_limits()[1]):
        pytest.skip(problem)
    return request.param


@pytest.fixture(scope="module")
def limited_cluster(mode):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SWITCH, "off" if mode == "watched" else "")
        with Cluster(offline=True, fast_probes=True, pod_max_pids=MAX_PIDS) as cluster:
            patch.undo()
            yield cluster
            assert "Traceback" not in (cluster.dir / "covey.log").read_text()


@pytest.fixture
def ns(limited_cluster):
    name = f"test-{next(_numbers)}"
    limited_cluster.apply(core_object("Namespace", name))
    yield PodNamespace(limited_cluster, name)
    limited_cluster.delete(f"namespace/{name}")
