import errno
import os
import select
import signal

import pytest

from covey.linux.fuse.conditions import Conditions
from covey.linux.ids import subordinate_ranges
from tests.linux.fuse.mounts import mounted, needs_fuse
from tests.support.isolation import isolated

pytestmark = needs_fuse
MIB = 1 << 20
FILES = "{p.name: p.read_bytes() for p in Path().iterdir()}"
SYNC_FILESYSTEM = "ctypes.CDLL(None).syncfs(os.open('.', os.O_RDONLY))"


@isolated
async def test_with_no_fault_it_is_an_ordinary_filesystem(tmp_path):
    async with mounted(tmp_path) as disk:
        a, b = await disk.user("a"), await disk.user("b")
        for user in (a, b):
            user("write('f', bytes(4096))", "f = open('f', 'r+b')", "m = mmap.mmap(f.fileno(), 0)", "0")
        a("m[:2] = b'hi'", "fcntl.flock(f, fcntl.LOCK_EX)", "fcntl.lockf(f, fcntl.LOCK_EX, 10)")
        assert b("m[:2]") == b"hi"
        assert b("fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)") == "EAGAIN"
        assert b("fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB, 10)") == "EAGAIN"
        assert b("fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, 10)") is None

        assert a("os.link('f', 'g')", "os.symlink('g', 's')", "os.stat('s').st_nlink") == 2
        assert a("sync('.')", "os.unlink('f')", "os.stat('g').st_nlink, os.readlink('s')") == (1, "g")
        assert a("os.setxattr('g', 'user.k', b'v')", "os.getxattr('g', 'user.k'), os.listxattr('g')") == (
            b"v",
            ["user.k"],
        )
        assert a("os.removexattr('g', 'user.k')", "os.getxattr('g', 'user.k')") == "ENODATA"
        assert a("os.utime('s', ns=(1, 2), follow_symlinks=False)", "os.lstat('s').st_mtime_ns") == 2
        assert a("os.unlink('g')", "os.fstat(f.fileno()).st_nlink, f.read(2)") == (0, b"hi")

        a("t = os.open('.', os.O_TMPFILE | os.O_RDWR)", "os.write(t, b'late')")
        a("os.link(f'/proc/self/fd/{t}', 't', src_dir_fd=t)")
        assert b("Path('t').read_bytes()") == b"late"
        assert (
            a("os.mkdir('d')", "[os.mkfifo(f'd/{n:0100}') for n in range(99)]", "os.rmdir('d')")
            == "ENOTEMPTY"
        )
        assert b("len(set(os.listdir('d')))") == 99
    assert sorted(os.listdir(disk.path)) == ["d", "s", "t"]
    assert not disk.undo.exists()


@pytest.mark.skipif(not subordinate_ranges(), reason="needs subordinate ids")
@isolated
async def test_files_belong_to_their_makers_and_permissions_apply(tmp_path):
    async with mounted(tmp_path) as disk:
        a = await disk.user("a")
        a("os.mkdir('team')", "os.chown('team', 0, 7)", "os.chmod('team', 0o2777)", "os.chmod('.', 0o777)")
        a("write('secret', b'x')", "os.chmod('secret', 0o600)", "os.setgid(6)", "os.setuid(5)")
        a("write('f', b'x')", "os.mkdir('team/d')")
        assert a("[os.stat(name)[4:6] for name in ('f', 'team/d')]") == [(5, 6), (5, 7)]
        assert (a("open('secret')"), a("os.chown('f', 0, 0)")) == ("EACCES", "EPERM")


@isolated
async def test_each_way_to_sync_keeps_data_and_nothing_else_does(tmp_path):
    async with mounted(tmp_path) as disk:
        a = await disk.user("a")
        names = ["fsync", "dsync", "direct", "msync", "mapped", "closed"]
        a(f"[write(name, b'old') for name in {names}]", SYNC_FILESYSTEM)
        a("write('fsync', b'new')", "sync('fsync')", "write('dsync', b'new', flags=os.O_DSYNC)")
        a("write('direct', b'new', flags=os.O_DIRECT | os.O_SYNC)", "write('closed', b'newer')")
        a("m, n = (mmap.mmap(os.open(name, os.O_RDWR), 0) for name in ('msync', 'mapped'))", "0")
        a("m[:] = n[:] = b'new'", "m.flush()", "write('nameless', b'new')", "sync('nameless')")
        await a.lose_power()
        assert a(FILES) == dict.fromkeys(names[:4], b"new") | dict.fromkeys(names[4:], b"old")
        assert a("sync('mapped')") is None

        a("m = mmap.mmap(os.open('mapped', os.O_RDWR), 0)", "m[:] = b'one'", SYNC_FILESYSTEM)
        a("write('closed', b'two')", SYNC_FILESYSTEM, "write('closed', b'six')")
        await a.lose_power()
        assert a("Path('mapped').read_bytes() + Path('closed').read_bytes()") == b"onetwo"


@isolated
async def test_one_user_loses_power_and_the_other_keeps_its_writes(tmp_path):
    async with mounted(tmp_path) as disk:
        a, b = await disk.user("a"), await disk.user("b")
        a("write('old', b'old')", "sync('old')", "sync('.')")
        a("write('old', b'new')", "write('of-a', b'a')", "write('of-both', b'a')")
        b("write('of-b', b'b')", "write('of-both', b'b', 1)", "held = os.open('old', os.O_RDONLY)", "0")
        assert b("os.pread(held, 9, 0), os.path.exists('of-a')") == (b"new", True)
        await disk.mount.cut_power("a")
        assert a("sync('old')") == a("write('more', b'')") == "EIO"
        await a.lose_power()
        assert b("os.pread(held, 9, 0), os.path.exists('of-a')") == (b"old", False)
        assert b(FILES) == {"old": b"old", "of-b": b"b", "of-both": b"ab"}


@isolated
async def test_its_size_is_enforced(tmp_path):
    (tmp_path / "claim").mkdir()
    (tmp_path / "claim/before").write_bytes(b"x" * MIB)
    async with mounted(tmp_path, size=2 * MIB) as disk:
        a = await disk.user("a")
        assert a("write('sparse', b'')", f"os.truncate('sparse', {1 << 40})") is None
        assert 0.98 * MIB < a(f"write('f', b'x' * {2 * MIB})") < MIB
        assert a("os.statvfs('.')[2:5]") == (512, 0, 0)
        assert a(f"write('f', b'x', {MIB})") == a("write('sparse', b'x')") == a("os.mkdir('d')") == "ENOSPC"
        assert a(f"os.posix_fallocate(os.open('f', os.O_RDWR), 0, {MIB})") == "ENOSPC"
        assert a("write('f', b'y')") == 1
        assert a("os.unlink('before')", f"write('g', b'x' * {MIB // 2})") == MIB // 2
        await a.lose_power()
        assert 250 < a("os.statvfs('.').f_bavail") < 256


@isolated
async def test_it_fills_fails_and_stalls_on_demand(tmp_path):
    async with mounted(tmp_path) as disk:
        a, b = await disk.user("a"), await disk.user("b")
        a("write('f', b'old')", "sync('f')", "sync('.')", "write('f', b'new')")
        await disk.mount.set_conditions(Conditions(MIB, full=True))
        assert (a("write('f', b'x', 4096)"), a("write('f', b'n')")) == ("ENOSPC", 1)
        await disk.mount.set_conditions(Conditions(MIB, error=errno.EROFS))
        assert (a("os.unlink('f')"), a(FILES)) == ("EROFS", {"f": b"new"})
        await disk.mount.set_conditions(Conditions(MIB, error=errno.EIO))
        assert a("sync('f')") == a("write('f', b'x')") == a(FILES) == "EIO"

        await disk.mount.set_conditions(Conditions(MIB, delay=3600))
        a.send("sync('f')")
        assert b("os.listdir()") == ["f"]
        assert not select.select([a.process.stdout], [], [], 0.05)[0]
        a.kill()
        a.start()
        b.send("Path('f').read_bytes()")
        await disk.mount.set_conditions(Conditions(MIB))
        assert b.receive() == b"new"
        await a.lose_power()
        assert a(FILES) == {"f": b"old"}


@isolated
async def test_the_death_of_its_process_loses_nothing(tmp_path):
    async with mounted(tmp_path) as disk:
        a = await disk.user("a")
        a("write('f', b'one')", "write('g', b'two')", SYNC_FILESYSTEM, "os.link('g', 'h')", "os.unlink('g')")
        disk.mount.process.signal(signal.SIGKILL)
        assert await disk.mount.wait() == "signal 9"
        await disk.start()
        again = await disk.user("a")
        assert again(f"{FILES}, os.stat('h').st_nlink") == ({"f": b"one", "h": b"two"}, 1)
