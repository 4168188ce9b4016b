"""Runs Helm 3 or 4 as a user who has covey on PATH."""

import os
import subprocess
from pathlib import Path

from tests.support.command import COVEY, covey
from tests.support.programs import program

CHART = Path(__file__).with_name("chart")


class Helm:
    def __init__(self, major, home):
        self.program = program({3: "helm3", 4: "helm"}[major])
        self.env = {"HOME": str(home), "PATH": f"{Path(COVEY).parent}:{os.environ['PATH']}"}
        self.env["KUBECONFIG"] = str(home / "no-cluster")
        assert self("version", "--short").stdout.startswith(f"v{major}.")
        if major == 4:
            self("plugin", "install", covey("helm-plugin").stdout.removesuffix("\n"))

    def __call__(self, *args, code=0):
        argv = [self.program, *map(str, args)]
        done = subprocess.run(argv, env=self.env, capture_output=True, text=True, start_new_session=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done
