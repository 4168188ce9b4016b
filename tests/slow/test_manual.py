"""What the manual tells people to type."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.command import COVEY, covey
from tests.support.programs import ROOT, program


def environment(*programs):
    folders = [Path(COVEY).parent, *(Path(program(name)).parent for name in programs)]
    return {**os.environ, "PATH": ":".join([*map(str, folders), os.environ["PATH"]])}


def steps(page):
    """(command, the lines shown as its output) from the page's `console` blocks."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.S):
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            command, output = re.match(r"(?s)(.*?<<'EOF'\n.*?\nEOF|.*?)\n(.*)", step, re.M).groups()
            yield command, output.splitlines()


def shows(output, line):
    """`...` stands for any text, and spacing is free."""
    pattern = ".*".join(r"\s+".join(map(re.escape, part.split())) for part in line.split("..."))
    return re.search(pattern, output) is not None


def test_the_tutorial(tmp_path):
    env = {**environment("kubectl", "curl"), "HOME": str(tmp_path), "KUBECONFIG": ".covey/kubeconfig"}
    tutorial = list(steps(ROOT / "docs/tutorial.md"))
    assert len(tutorial) > 10
    try:
        for command, shown in tutorial:
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            done = subprocess.run(["bash", "-c", command], cwd=tmp_path, env=env, timeout=120, **pipes)
            fails = any(line.startswith(("error:", "curl: (")) for line in shown)
            assert (done.returncode != 0) == fails, f"{command}\n{done.stdout}"
            assert [line for line in shown if not shows(done.stdout, line)] == [], f"{command}\n{done.stdout}"
    finally:
        covey("down", "--purge", cwd=tmp_path)


def passes(path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", path]
    env = environment("etcd", "etcdctl")
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


def test_the_example_suite():
    passes("examples/test_etcd_partition.py")


def test_the_readmes_test(tmp_path):
    path = tmp_path / "test_readme.py"
    path.write_text(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    passes(path)
