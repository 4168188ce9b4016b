"""pytest examples/power-loss, with PostgreSQL's initdb, postgres, pg_isready and psql on PATH."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.covey(offline=True, fast_probes=True, disk_faults=True)


def orders_lost_to_power_loss(cluster, setting):
    def psql(script):
        command = "psql", "--host=127.0.0.1", "--username=postgres", "-qAtX", "--set=ON_ERROR_STOP=1"
        return set(cluster.exec("postgres-0", *command, input=script).stdout.split())

    config = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "postgres"}}
    cluster.apply({**config, "data": {"SETTING": setting}}, Path(__file__).with_name("postgres.yaml"))
    cluster.wait()
    acknowledged = psql("".join(f"INSERT INTO orders VALUES ({n}) RETURNING id;\n" for n in range(100)))
    assert len(acknowledged) == 100

    cluster.faults.power_off("postgres-0").heal()
    cluster.wait()
    return acknowledged - psql("SELECT id FROM orders")


def test_synchronous_commit_keeps_every_acknowledged_order(covey_cluster):
    assert not orders_lost_to_power_loss(covey_cluster, "synchronous_commit=on")


@pytest.mark.parametrize("setting", ["synchronous_commit=off", "fsync=off"])
def test_a_faster_setting_loses_acknowledged_orders(covey_cluster, setting):
    assert orders_lost_to_power_loss(covey_cluster, setting)
