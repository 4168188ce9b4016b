"""pytest examples/sentinel, with redis-server and redis-cli on PATH."""

import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.covey(offline=True, fast_probes=True)


def until(condition):
    deadline = time.monotonic() + 90
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def orders_lost_to_a_partition(cluster, wait_for_a_replica):
    def redis(pod, *commands):
        return cluster.exec(pod, "redis-cli", input="\n".join(commands)).stdout.split()

    def place(pod, order):
        """Whether the order was acknowledged."""
        if wait_for_a_replica:
            added, replicas = redis(pod, f"SADD orders {order}", "WAIT 1 500")
            return added == "1" and int(replicas) >= 1
        return redis(pod, f"SADD orders {order}") == ["1"]

    def replication(pod):
        # Unchecked, since Sentinel disconnects a server's clients when it changes its role.
        return cluster.exec(pod, "redis-cli", "INFO", "replication", check=False).stdout

    def new_primary():
        return next((pod for pod in ("redis-1", "redis-2") if "role:master" in replication(pod)), None)

    cluster.apply(Path(__file__).with_name("redis.yaml"))
    cluster.wait()
    acknowledged = {order for order in ("a", "b", "c") if place("redis-0", order)}
    with cluster.faults.partition("redis-0", "app=redis"):
        acknowledged |= {order for order in ("d", "e", "f") if place("redis-0", order)}
        primary = until(new_primary)
    assert acknowledged

    # Sentinel makes the old primary a replica, which throws its own data away.
    until(lambda: "master_link_status:up" in replication("redis-0"))
    return acknowledged - set(redis("redis-0", "SMEMBERS orders")) - set(redis(primary, "SMEMBERS orders"))


def test_a_primary_that_is_cut_off_acknowledges_orders_and_loses_them(covey_cluster):
    assert orders_lost_to_a_partition(covey_cluster, wait_for_a_replica=False) == {"d", "e", "f"}


def test_waiting_for_a_replica_keeps_every_acknowledged_order(covey_cluster):
    assert not orders_lost_to_a_partition(covey_cluster, wait_for_a_replica=True)
