"""The patch, run in a child of the test, with each way of reaching the true clock."""

import subprocess
import sys

import pytest

from covey.linux.clock.patch import Patch
from covey.linux.clock.vdso import clock_problem, own_patch

pytestmark = pytest.mark.skipif(bool(clock_problem()), reason=str(clock_problem()))
CHILD = """
import ctypes, os, sys
from covey.linux.clock import patch as module
from covey.linux.clock.vdso import edit_vdso, own_patch

if sys.argv[1] == "system call":
    module._original = lambda *_: module._BY_SYSTEM_CALL
libc, pair, patch = ctypes.CDLL(None), ctypes.c_long * 2, own_patch()
libc.time.restype = ctypes.c_long

def true(clock):
    libc.syscall(228, clock, value := pair())
    return value[0] * 10**9 + value[1]

def check(offset):
    for clock in (0, 1, 2, 4, 5, 6, 7, 11):
        before, result, after = true(clock), libc.clock_gettime(clock, value := pair()), true(clock)
        found = value[0] * 10**9 + value[1] - (offset if clock in (0, 5, 11) else 0)
        assert result == 0 and 0 <= value[1] < 10**9 and before <= found <= after, clock
    for zone in (None, pair(-1)):
        before, result, after = true(0), libc.gettimeofday(value := pair(), zone), true(0)
        assert result == 0 and before - 1000 < value[0] * 10**9 + value[1] * 1000 - offset <= after
        assert zone is None or zone[0] != -1
    before, found, after = true(5), libc.time(value := pair()), true(5)
    assert (before + offset) // 10**9 <= found == value[0] <= (after + offset) // 10**9
    assert libc.gettimeofday(None, None) == 0 and libc.time(None) >= found
    assert libc.clock_gettime(99, pair()) == libc.clock_gettime(10, pair()) == -1

edit_vdso(os.getpid(), len(patch.image), lambda found: patch.install(5))
check(5)
for offset in (999_999_999, -1, 3600 * 10**9, -10**18, 15 * 10**17, 0):
    for writes in (2, 0):
        assert edit_vdso(os.getpid(), len(patch.image), lambda found: patch.move(found, offset)) == writes
    check(offset)
"""


@pytest.mark.parametrize("way", ["vdso", "system call"])
def test_wall_clocks_move_by_exactly_the_offset_and_others_do_not(way):
    done = subprocess.run([sys.executable, "-c", CHILD, way], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("opening", "kept", "resumes_at"),
    [
        ("55 4889e5 4157 4156", "554889e54157", 6),
        ("f30f1efa 55 4889e5", "f30f1efa55", 5),
        ("55 83ff0f 4889e5", "5583ff0f4889e5", 7),
        ("e9 f0ffffff", "", -11),
        ("f30f1efa e9 10000000", "f30f1efa", 25),
        ("55 488d0500000000", None, None),  # it depends on its address
    ],
)
def test_the_replaced_instructions_move_to_the_stub(opening, kept, resumes_at):
    real, opening = own_patch(), bytes.fromhex(opening)
    function = real.jumps[0][0]
    patch = Patch.of(real.image[:function] + opening + real.image[function + len(opening) :])
    if kept is None:
        assert patch.code.hex().endswith("b8e40000000f05c3")
        return
    assert patch.code[:-4].hex().endswith(f"c3{kept}e9")
    end = patch.start + len(patch.install(0)[0][1])
    assert end + int.from_bytes(patch.code[-4:], "little", signed=True) == function + resumes_at
    assert end <= len(patch.image)


def test_a_vdso_that_cannot_be_patched_is_refused():
    image = own_patch().image
    for damaged, cause in ((image[:100], "cannot be read"), (image.replace(b"o_time", b"o_tome"), "lacks")):
        with pytest.raises(ValueError, match=cause):
            Patch.of(damaged)
