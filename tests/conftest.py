import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

pytest_plugins = [
    "pytester",
    "tests.support.api",
    "tests.support.controller_fixtures",
    "tests.support.images",
    "tests.support.kubernetes",
    "tests.support.loop_guard.plugin",
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws constants from the modules that are loaded, so its cases would depend on which tests
# a worker had run before. It has no setting for this.
assert hasattr(providers, "is_local_module_file")
providers.is_local_module_file = lambda path: False


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test may touch the user's image cache, cluster or GPUs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COVEY_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.setenv("COVEY_CDI_DIRS", "")
        patch.delenv("COVEY_DIR", raising=False)
        patch.delenv("KUBECONFIG", raising=False)
        yield
