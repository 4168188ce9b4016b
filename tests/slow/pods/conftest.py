from tests.e2e.pods.conftest import ns, shared_cluster  # noqa: F401
