import os
import platform
import subprocess
import sys

import pytest

BUFFER_MIB, THREADS = 4, 8
#: Threads take turns at filling a buffer and freeing it. It prints how many MiB the process has kept.
PROGRAM = f"""
import resource, sys
from covey.linux.malloc import share_one_arena
from covey.linux.threads import ThreadPool

def resident():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()

def fill():
    return len(b"x" * ({BUFFER_MIB} << 20))

if sys.argv[1] == "shared":
    share_one_arena()
fill()  # once it has freed a large block, glibc keeps the next ones
before, pools = resident(), [ThreadPool("filler") for _ in range({THREADS})]
for pool in pools:
    pool.submit(fill).result()
print((resident() - before) >> 20)
"""


def kept_mib(arenas):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    return int(subprocess.check_output([sys.executable, "-c", PROGRAM, arenas], env=env))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has arenas")
def test_threads_reuse_the_memory_that_another_freed():
    assert kept_mib("separate") >= THREADS // 2 * BUFFER_MIB
    assert kept_mib("shared") < 2 * BUFFER_MIB
