"""Runs a command at low priority, prints the most that it held, and stops it if it passes a budget.

    python -m tests.support.budget --workers N [--times N] -- COMMAND...

This process is a subreaper, so a detached cluster stays its descendant and is counted.
"""

import argparse
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
NICENESS = 10
SAMPLE_SECONDS = 0.5
CLEANUP_SECONDS = 10


def budget_for(workers, host_mounts):
    """Load has no budget: it counts other people's work too."""
    shares = max(workers, 2)  # one worker still runs the largest test
    return {
        "MiB of memory": 1100 * shares,
        "processes": 50 * shares,
        "namespaces": 70 * shares,
        "mounts": 30 * (host_mounts + 10) * shares,  # a mount namespace starts with a copy of the host's
    }


def descendants():
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            children[int(stat.read().rpartition(b")")[2].split()[1])].append(int(pid))
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, ())
    return family[1:]


def namespaces_of(pid):
    return {kind: os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("mnt", "net", "pid", "user")}


def mounts_of(pid):
    return Path(f"/proc/{pid}/mountinfo").read_bytes().count(b"\n")


def memory_kib_of(pid):
    """PSS: a page that several processes share is divided among them."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_bytes().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))


def usage_of(pids):
    """The host's own namespaces and mounts are left out."""
    hosts = set(namespaces_of("self").values())
    seen, memory_kib, mounts = set(hosts), 0, 0
    for pid in pids:
        with suppress(OSError):  # it has just ended
            memory_kib += memory_kib_of(pid)
            namespaces = namespaces_of(pid)
            if namespaces["mnt"] not in seen:
                mounts += mounts_of(pid)
            seen.update(namespaces.values())
    return {
        "MiB of memory": memory_kib // 1024,
        "processes": len(pids),
        "namespaces": len(seen - hosts),
        "mounts": mounts,
    }


def reap_for(seconds, command):
    """Reap orphans as init would. Returns early, with true, once the command has ended."""
    deadline = time.monotonic() + seconds
    while command.poll() is None and (left := deadline - time.monotonic()) > 0:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            signal.sigtimedwait({signal.SIGCHLD}, left)
        elif ended.si_pid != command.pid:
            os.waitpid(ended.si_pid, 0)
    return command.returncode is not None


def watch(command, budget):
    """The peaks, and what passed its budget in two samples running, if anything did."""
    peak, before = dict.fromkeys([*budget, "load"], 0), set()
    while not reap_for(SAMPLE_SECONDS, command):
        usage = usage_of(descendants()) | {"load": round(os.getloadavg()[0], 1)}
        peak = {name: max(peak[name], usage[name]) for name in peak}
        over = {name for name in budget if usage[name] > budget[name]}
        if over & before:
            return peak, sorted(over & before)
        before = over
    return peak, []


def kill_descendants():
    """Only children are signalled, as their ids cannot be reused unseen. Their orphans become children."""
    deadline = time.monotonic() + CLEANUP_SECONDS
    while (pids := descendants()) and time.monotonic() < deadline:
        for pid in pids:
            with suppress(ChildProcessError, PermissionError):
                if os.waitpid(pid, os.WNOHANG)[0] == 0:
                    os.kill(pid, signal.SIGKILL)
        signal.sigtimedwait({signal.SIGCHLD}, 0.1)


def run(argv, budget):
    os.nice(NICENESS)
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")
    command = subprocess.Popen(argv)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the command too
    signal.signal(signal.SIGTERM, lambda *_: command.terminate())
    try:
        peak, exceeded = watch(command, budget)
        if exceeded:
            command.send_signal(signal.SIGINT)  # so that pytest reports what it has run
            reap_for(CLEANUP_SECONDS, command)
    finally:
        kill_descendants()
    figures = ", ".join(f"{peak[name]} of {budget[name]} {name}" for name in budget)
    print(f"Peak: {figures}; the machine's load was {peak['load']}")
    for name in exceeded:
        print(f"Stopped: the run passed its budget of {budget[name]} {name}; see tests/support/budget.py")
    if exceeded:
        return 1
    return command.returncode if command.returncode >= 0 else 128 - command.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--times", type=int, default=1, help="multiplies the budget")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    sys.exit(
        run(arguments.command, budget_for(max(arguments.workers, 2) * arguments.times, mounts_of("self")))
    )
