import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="these are glibc's habits")

PRELUDE = """
import resource, time
from covey.linux import malloc
from covey.linux.threads import ThreadPool

def resident_mib():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize() >> 20

def fill(mib):
    return b"x" * (mib << 20)

fill(8)  # once it has freed a large block, glibc takes smaller ones from the heap
before = resident_mib()
"""
THREADS_TAKE_TURNS = """
pools = [ThreadPool("filler") for _ in range(8)]
for pool in pools:
    pool.submit(lambda: len(fill(4))).result()
"""
LEAVE_A_HOLE = """
blocks = [fill(1) for _ in range(33)]
blocks = [max(blocks, key=id)]
"""
WAIT_FOR_A_TRIM = """
malloc.start_trimming(0.01)
deadline = time.monotonic() + 30
while resident_mib() - before >= 8 and time.monotonic() < deadline:
    time.sleep(0.01)
"""


def mib_kept_after(*steps):
    program = "\n".join((PRELUDE, *steps, "print(resident_mib() - before)"))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    return int(subprocess.check_output([sys.executable, "-c", program], env=env))


def test_threads_reuse_the_memory_that_another_freed():
    assert mib_kept_after(THREADS_TAKE_TURNS) >= 16
    assert mib_kept_after("malloc.share_one_arena()", THREADS_TAKE_TURNS) < 8


def test_a_hole_in_the_heap_is_returned_to_the_kernel():
    assert mib_kept_after(LEAVE_A_HOLE) >= 16
    assert mib_kept_after(LEAVE_A_HOLE, WAIT_FOR_A_TRIM) < 8
