"""Cuts a command at a chosen step, runs it again, and checks that nothing was lost or left behind.

To add a command, write a `Scenario` in scenarios.py. The sweep in tests/slow then covers it.
"""

import fcntl
import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.command import COVEY
from tests.support.programs import program
from tests.support.waiting import until

SIGNALS = ("SIGINT", "SIGTERM", "SIGKILL")
FULL_DISK = "ENOSPC"
_PAGE = 4096


class Cut(NamedTuple):
    """`how` hits the command or the cluster before its step `number`. `step` counts only one kind."""

    how: str
    number: int
    step: str = ""
    process: str = "command"

    def __str__(self):
        return f"{self.how} at {self.step or 'step'} {self.number} of the {self.process}"


class Machine:
    """A small disk that can really fill, in a mount namespace of its own, and commands that run there."""

    def __init__(self, scratch):
        self.scratch, self._mount_point = scratch, scratch / "disk"
        #: In the mount table or the command line of every process that a scenario starts.
        self.mark = f"cut-{secrets.token_hex(6)}"
        self._mount_point.mkdir()
        mount = (
            f'mount -t tmpfs -o size=16m,nr_inodes=1500 --make-shared {self.mark} "$0" && echo && exec cat'
        )
        self._holder = subprocess.Popen(
            [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, self._mount_point],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"\n"
        #: The disk, as the test reaches it.
        self.disk = Path(f"/proc/{self._holder.pid}/root{self._mount_point}")
        self.cluster, self.cache = self.disk / "cluster", self.disk / "cache"
        self._mounts = self._mount_table()
        (scratch / "plan").write_bytes(b"{}".ljust(_PAGE))

    def close(self):
        try:
            self.covey("down", "--purge")
        finally:
            self._holder.communicate()

    def covey(self, *arguments, code=0):
        environment = os.environ | {
            "COVEY_DIR": f"{self._mount_point}/cluster",
            "COVEY_CACHE": f"{self._mount_point}/cache",
            "PYTHONPATH": str(Path(__file__).with_name("hook")),
            "CUT_PLAN": str(self.scratch / "plan"),
        }
        enter = [program("nsenter"), f"--target={self._holder.pid}", "--user", "--mount"]
        command = [*enter, "--preserve-credentials", COVEY, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    @contextmanager
    def cutting(self, cut):
        """Yields the plan. After the block, it tells the steps `seen` and whether the cut has `hit`."""
        plan = cut._asdict() | {"seen": 0, "hit": False, "filler": f"{self._mount_point}/filler"}
        self._swap_plan(plan)
        try:
            yield plan
        finally:
            plan.update(self._swap_plan({}))
            shutil.rmtree(self.disk / "filler", ignore_errors=True)

    def _swap_plan(self, plan):
        with open(self.scratch / "plan", "r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            old = json.load(file)
            os.pwrite(file.fileno(), json.dumps(plan).encode().ljust(_PAGE), 0)
        return old

    def processes(self):
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                command = (entry / "cmdline").read_bytes()
                if self.mark.encode() in command + (entry / "mountinfo").read_bytes():
                    found += [] if int(entry.name) == self._holder.pid else [(entry.name, command)]
        return found

    def assert_nothing_is_left(self):
        until(lambda: self._assert_no_process() or True)
        assert self._mount_table() == self._mounts

    def _assert_no_process(self):
        assert not self.processes()

    def _mount_table(self):
        lines = Path(f"/proc/{self._holder.pid}/mountinfo").read_text().splitlines()
        return [line for line in lines if str(self._mount_point) in line]


class Scenario:
    """One command. It is set up once, and then cut again and again."""

    #: What to cut, and how. A cluster gets no Ctrl-C, having no terminal.
    ways = tuple((how, "command") for how in (*SIGNALS, FULL_DISK))

    def __init__(self, machine):
        self.machine = machine

    def prepare(self):
        """Bring about the state in which the command has its job to do."""

    def run(self):
        """Run the command, which may fail. Return the finished process."""
        raise NotImplementedError

    def check_cut(self, cut, done):
        """Check what a cut command must guarantee even before it runs again."""

    def run_again(self):
        done = self.run()
        assert done.returncode == 0, done.stderr

    def check(self):
        """Check that the job is done, and that no other data is lost."""
        raise NotImplementedError

    def interrupt(self, cut):
        """Returns the plan as it stood after the first run."""
        self.prepare()
        with self.machine.cutting(cut) as plan:
            done = self.run()
        try:
            if plan["hit"] or done.returncode:
                assert plan["hit"], done.stderr
                if cut.how == FULL_DISK and done.returncode:
                    assert "is full" in done.stderr, done.stderr
                self.check_cut(cut, done)
                self.run_again()
            self.check()
        except AssertionError as error:
            error.add_note(f"after {cut}, which ended with {done.returncode}: {done.stderr}")
            raise
        return plan

    def finish(self):
        self.machine.covey("down")
        self.machine.assert_nothing_is_left()


@contextmanager
def staged(scenario_class, scratch):
    machine = Machine(scratch)
    try:
        scenario = scenario_class(machine)
        yield scenario
        scenario.finish()
    finally:
        machine.close()


def sweep(scenario, points):
    """Cut in each way at `points` steps, spread evenly and staggered. Returns the cuts that hit."""
    totals, hit = {}, []
    for index, (how, process) in enumerate(scenario.ways):
        if process not in totals:
            totals[process] = scenario.interrupt(Cut(how, 0, process=process))["seen"]
        offset = (index + 0.5) / len(scenario.ways)
        for number in sorted({1 + int((n + offset) * totals[process] / points) for n in range(points)}):
            if scenario.interrupt(cut := Cut(how, number, process=process))["hit"]:
                hit.append(cut)
    return hit
