"""What the manual tells people to type."""

import os
import re
import subprocess
import sys
from pathlib import Path

import typer.main

from covey.cli.main import app
from tests.support.command import COVEY, covey
from tests.support.programs import ROOT, program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_example_suite():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "examples/test_etcd_partition.py",
    ]
    done = subprocess.run(
        command, cwd=ROOT, env=environment("etcd", "etcdctl"), capture_output=True, text=True
    )
    assert "1 passed" in done.stdout, done.stdout


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def test_every_command_and_flag_is_in_the_manual():
    page = (ROOT / "docs/commands.md").read_text()
    for name, command in commands(typer.main.get_command(app)):
        assert f"`{name}" in page
        flags = (flag for parameter in command.params for flag in parameter.opts if flag.startswith("--"))
        assert [flag for flag in flags if flag not in page] == [], name


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
