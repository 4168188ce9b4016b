from tests.e2e.limits.conftest import limited_cluster, mode, ns  # noqa: F401
