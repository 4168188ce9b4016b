"""The guard is shown code that claims to be the kubelet's."""

import asyncio
import os

import pytest

import covey
from covey.api.resources import CONFIG_MAPS
from tests.support.loop_guard.hooks import MAX_WRITES

PRELUDE = """
import asyncio, importlib, os, re, socket, subprocess, sys, time
from covey.linux.threads import ThreadPool
async def callback():
    """


async def run_as_kubelet(line, name, **variables):
    path = os.path.join(os.path.dirname(covey.__file__), "kubelet", f"{name}.py")
    exec(compile(PRELUDE + line, path, "exec"), variables)
    await asyncio.create_task(variables["callback"]())


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("(path / 'f').write_text('x')", "open"),
        ("path.exists()", "os.stat"),
        ("os.listdir('/proc/self')", "os.listdir"),
        ("subprocess.run(['true'])", "subprocess.Popen"),
        ("time.sleep(0)", "time.sleep"),
        ("ThreadPool('t').submit(time.sleep, 0.2).result()", "Future.result"),
        ("await asyncio.to_thread(int)", "asyncio.to_thread"),
        ("re.search(path.name, 'a')", "re._compile"),
    ],
)
async def test_blocking_work_is_reported_with_its_place(loop_guard_report, tmp_path, line, call):
    await run_as_kubelet(line, call, path=tmp_path)
    findings = loop_guard_report.read()
    assert findings.startswith(f"{call}(")
    assert f"at kubelet/{call}.py:5 callback" in findings


@pytest.mark.parametrize(
    "line",
    [
        "await ThreadPool('t').run((path / 'f').write_text, 'x')",
        "sys.modules.pop('colorsys', None); importlib.import_module('colorsys')",
        "socket.socket().close()",
        "re.search('a+', path.name)",
    ],
)
async def test_other_work_is_allowed(loop_guard_report, tmp_path, line):
    await run_as_kubelet(line, "allowed", path=tmp_path)
    assert loop_guard_report.read() == ""


async def test_too_many_writes_in_one_turn_are_reported(loop_guard_report, client):
    line = "for n in range(count): store.put(kind, {'metadata': {'namespace': 'default', 'name': str(n)}})"
    for count, expected in ((MAX_WRITES, ""), (MAX_WRITES + 1, f"over {MAX_WRITES} writes in one turn")):
        await run_as_kubelet(line, "writes", store=client.store, kind=CONFIG_MAPS.id, count=count)
        await client.store.committed()
        assert loop_guard_report.read().partition("(")[0] == expected


def test_a_real_supervisor_is_guarded(loop_guard_report, monkeypatch):
    monkeypatch.setenv("LOOP_GUARD_MAX_WRITES", "0")
    with covey.Cluster(simulate=True) as cluster:
        cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
    assert "over 0 writes in one turn" in loop_guard_report.read()
