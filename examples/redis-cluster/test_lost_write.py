"""This test fails, as it should: Redis replicates a write after it has acknowledged it."""

from shards import connect, primary_and_replica, server, wait_for_role


def test_an_acknowledged_write_survives_a_partition(cluster):
    primary, replica = primary_and_replica("order")
    cluster.faults.partition(primary, replica)
    assert server(primary).set("order", "paid")
    cluster.faults.partition(primary, "app=redis")
    wait_for_role(replica, "master")
    cluster.faults.heal()
    wait_for_role(primary, "slave")
    with connect() as client:
        assert client.get("order") == "paid"
