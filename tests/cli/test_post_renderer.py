"""A bare `covey` is `covey export` when manifests are piped to it, and prints its help otherwise."""

import os
import pty
import subprocess

import pytest

from covey.api.manifest.parse import parse_yaml
from covey.api.manifest.yaml_writer import write_yaml
from tests.support.command import COVEY, covey
from tests.support.set_manifests import statefulset


def test_piped_manifests_are_exported():
    text = write_yaml(statefulset(burst="2"))
    assert covey(input=text, start_new_session=True).stdout == covey("export", "-f", "-", input=text).stdout


def test_a_hook_may_have_a_generated_name():
    hook = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "hook-"}}
    assert parse_yaml(covey(input=write_yaml(hook)).stdout.encode()) == hook


@pytest.mark.parametrize("stdin", ["an empty pipe", "a silent pipe", "a terminal", "closed", "write-only"])
def test_with_no_input_it_prints_its_help(stdin):
    ends = pty.openpty()[::-1] if stdin == "a terminal" else os.pipe()
    redirect = {"closed": "<&-", "write-only": "0>/dev/null"}.get(stdin, "")
    with open(ends[0], "rb") as reader, open(ends[1], "wb") as writer:
        if stdin == "an empty pipe":
            writer.close()
        argv = ["sh", "-c", f'exec "$0" {redirect}', COVEY]
        done = subprocess.run(argv, stdin=reader, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Usage: covey [OPTIONS] COMMAND")
