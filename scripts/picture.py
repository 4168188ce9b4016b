"""Redraws the README's picture from a real run of the demo:  .venv/bin/python scripts/picture.py"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console

from covey import Cluster
from covey.cli.common.status_table import render_overview

ROOT = Path(__file__).resolve().parents[1]


def show(console: Console, cluster: Cluster, *arguments: str) -> None:
    console.print(f"$ covey {' '.join(arguments)}", style="bold")
    command = [str(Path(sys.executable).with_name("covey")), *arguments, "--dir", str(cluster.dir)]
    if arguments == ("status",):
        console.print(render_overview(json.loads(subprocess.check_output([*command, "-o", "json"]))))
    else:
        console.print(subprocess.check_output(command, text=True), end="")


os.chdir(ROOT / "examples/demo")
console = Console(record=True, width=96, markup=False, highlight=False)
with Cluster(offline=True, fast_probes=True) as demo:
    demo.apply("demo.yaml")
    demo.wait()
    show(console, demo, "fault", "partition", "ledger-0", "app=ledger")
    wait = [
        "kubectl",
        "--kubeconfig",
        str(demo.kubeconfig),
        "wait",
        "--for=condition=Ready=False",
        "pod/ledger-0",
    ]
    subprocess.run(wait, check=True)
    show(console, demo, "status")
without_web_fonts = re.sub(r"(?s)\s*@font-face \{.*?\}", "", console.export_svg(title="covey"))
(ROOT / "docs/status.svg").write_text(without_web_fonts)
