"""The suite of docs/testing.md, and psycopg, under --covey-inside."""

import subprocess
import sys

from tests.slow.test_manual import environment
from tests.support.programs import ROOT

PSYCOPG = """
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import yaml


@pytest.mark.covey(offline=True, fast_probes=True)
def test_from_a_thread(covey_cluster):
    postgres = yaml.safe_load(open("{manifest}"))
    postgres["spec"]["serviceName"] = "postgres"
    script = postgres["spec"]["template"]["spec"]["initContainers"][0]["command"]
    script[-1] += "echo host all all all trust >>/data/postgres/pg_hba.conf"
    named = dict(apiVersion="v1", metadata=dict(name="postgres"))
    covey_cluster.apply(
        postgres,
        dict(named, kind="ConfigMap", data=dict(SETTING="listen_addresses=*")),
        dict(named, kind="Service", spec=dict(clusterIP="None", selector=dict(app="postgres"))),
    )
    covey_cluster.wait()

    def server_address():
        with psycopg.connect(host="postgres-0.postgres", user="postgres") as connection:
            return str(connection.execute("SELECT inet_server_addr()").fetchone()[0])

    with ThreadPoolExecutor() as threads:
        assert threads.submit(server_address).result() == covey_cluster.get("postgres-0")["status"]["podIP"]
"""


def run_pytest(*arguments, cwd, programs):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:asyncio", *arguments]
    return subprocess.run(command, cwd=cwd, env=environment(*programs), capture_output=True, text=True).stdout


def test_redis_cluster(tmp_path):
    report = run_pytest(
        f"--covey-artifacts={tmp_path}",
        cwd=ROOT / "examples/redis-cluster",
        programs=("redis-server", "redis-cli"),
    )
    assert "1 failed, 2 passed" in report, report
    assert "assert None == 'paid'" in report
    (page,) = tmp_path.rglob("*.html")
    assert str(page) in report
    assert any("Reconfiguring myself as a replica" in log.read_text() for log in page.parent.rglob("*.log"))


def test_psycopg(tmp_path):
    (tmp_path / "test_it.py").write_text(PSYCOPG.format(manifest=ROOT / "examples/power-loss/postgres.yaml"))
    report = run_pytest("--covey-inside", cwd=tmp_path, programs=("postgres",))
    assert "1 passed" in report, report
