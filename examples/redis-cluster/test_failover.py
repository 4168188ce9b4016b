from shards import connect, primary_and_replica, wait_for_role


def test_a_replica_takes_over_with_all_the_data(cluster):
    primary, replica = primary_and_replica("user:7")
    with connect() as client:
        with cluster.faults.pause(primary):
            wait_for_role(replica, "master")
            assert client.incr("user:7") == 8
        wait_for_role(primary, "slave")
        assert sum(int(client.get(f"user:{number}")) for number in range(1000)) == sum(range(1000)) + 1


def test_each_test_starts_from_the_seed(cluster):
    with connect() as client:
        assert client.get("user:7") == "7"
