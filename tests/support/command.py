"""Runs the covey command, and finds the processes that it leaves behind."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

COVEY = str(Path(sys.executable).with_name("covey"))


def covey(*arguments, code=0, **options):
    done = subprocess.run(
        [COVEY, *map(str, arguments)], capture_output=True, text=True, timeout=150, **options
    )
    assert "Traceback" not in done.stderr or "| Traceback" in done.stderr, done.stderr
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return done


def process_tree(pid):
    """(pid, start time) of a process and of all that descend from it."""
    stats = dict(_stats())
    tree = [pid]
    for member in tree:
        tree += [child for child, stat in stats.items() if int(stat[1]) == member]
    return {(member, stats[member][19]) for member in tree}


def survivors(tree):
    return tree & {(pid, stat[19]) for pid, stat in _stats() if stat[0] != "Z"}


def _stats():
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield int(entry.name), (entry / "stat").read_text().rpartition(")")[2].split()
