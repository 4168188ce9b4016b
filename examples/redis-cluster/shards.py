"""What the tests ask of Redis, through redis-py."""

import time
from contextlib import suppress

import redis
from redis.backoff import ConstantBackoff, NoBackoff
from redis.cluster import ClusterNode
from redis.retry import Retry

PODS = [f"redis-{number}" for number in range(6)]


def connect():
    nodes = [ClusterNode(f"{pod}.redis", 6379) for pod in PODS]
    retry = Retry(ConstantBackoff(0.25), 40)
    return redis.RedisCluster(startup_nodes=nodes, socket_timeout=1, retry=retry, decode_responses=True)


def server(pod):
    return redis.Redis(f"{pod}.redis", socket_timeout=1, retry=Retry(NoBackoff(), 0), decode_responses=True)


def primary_and_replica(key):
    """The names of the pods that hold a key."""
    with connect() as client:
        nodes = (client.get_node_from_key(key, replica=replica) for replica in (False, True))
        return [node.host.removesuffix(".redis") for node in nodes]


def wait_until(check, seconds=30):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(redis.RedisError):
            if check():
                return
        time.sleep(0.05)
    raise TimeoutError(f"Redis did not get there in {seconds} s")


def wait_for_role(pod, role):
    wait_until(lambda: server(pod).info("replication")["role"] == role)


def wait_until_whole():
    """Until every server knows three primaries with a replica each, and each replica has caught up."""

    def is_whole(member):
        return (
            member.execute_command("CLUSTER INFO")["cluster_state"] == "ok"
            and [len(shard[2:]) for shard in member.execute_command("CLUSTER", "SLOTS")] == [2, 2, 2]
            and member.info("replication").get("master_link_status", "up") == "up"
        )

    wait_until(lambda: all(is_whole(server(pod)) for pod in PODS))
