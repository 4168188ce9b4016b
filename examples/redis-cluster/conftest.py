"""Forms and seeds a Redis Cluster once, and gives each test a copy of it."""

from pathlib import Path

import pytest
from shards import PODS, connect, wait_until_whole

import covey


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    path = tmp_path_factory.mktemp("seeded")
    with covey.Cluster(offline=True, fast_probes=True) as cluster:
        cluster.apply(Path(__file__).with_name("redis.yaml"))
        cluster.wait()
        members = [f"{pod}.redis:6379" for pod in PODS]
        create = ["--cluster", "create", *members, "--cluster-replicas", 1, "--cluster-yes"]
        cluster.exec("redis-0", "redis-cli", *create)
        wait_until_whole()
        with connect() as client:
            client.mset_nonatomic({f"user:{number}": number for number in range(1000)})
        cluster.snapshot(path)
    return path


@pytest.fixture
def cluster(seeded):
    with covey.Cluster(snapshot=seeded) as cluster:
        cluster.wait()
        wait_until_whole()
        yield cluster
