import os
import stat
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.images.errors import BadImage
from covey.images.manifests import MAX_LAYERS
from covey.images.unpack import FileOwners, unpack
from covey.linux.sandbox.overlay import OverlayMounts
from tests.support.images import COMPRESSORS, digest, directory, entry, file, hardlink, symlink, tar
from tests.support.isolation import isolated

OWNERS = FileOwners.current()
SHOW_OVERLAY = """
import os, subprocess, sys
from covey.linux.namespaces import enter_mount_namespace, enter_user_namespace
from covey.linux.syscalls import mount
enter_user_namespace()
enter_mount_namespace()
os.mkdir("merged")
mount("overlay", "merged", "overlay", 0, "userxattr,lowerdir=" + ":".join(reversed(sys.argv[1:])))
subprocess.run(["find", "merged", "-mindepth", "1", "-printf", "%P:%y "], check=True)
"""


def stack(home, *layers, owners=OWNERS, compress=bytes):
    made = []
    for number, data in enumerate(layers):
        (home / "archive").write_bytes(compress(data))
        unpack(home / "archive", digest(data), home / str(number), made, owners, threading.Event())
        made.append(home / str(number))
    return made


def sketch(words):
    """`a/` is a directory, `a>b` a symbolic link, `a=b` a hard link, and anything else a file."""

    def one(word):
        if ">" in word or "=" in word:
            return symlink(*word.split(">")) if ">" in word else hardlink(*word.split("="))
        return directory(word) if word.endswith("/") else file(word, word)

    return tar(*map(one, words.split()))


SCENARIOS = [  # layers, lowest first; what the kernel then shows
    ("a b | .wh.a", "b:f"),
    ("a/x a/y/z | .wh.a", ""),
    ("a | .wh.a | a/x", "a:d a/x:f"),
    ("a/x | .wh.a | a/y", "a:d a/y:f"),
    ("a | new/.wh.nothing", "a:f new:d"),
    ("a/old a/b/old | a/.wh..wh..opq a/b/new", "a:d a/b:d a/b/new:f"),
    ("a/old a/b/old | a/b/new a/.wh..wh..opq", "a:d a/b:d a/b/new:f"),
    ("a b/c | .wh..wh..opq d", "d:f"),
    ("a/old | a/new .wh.a", "a:d a/new:f"),
    ("a/old | .wh.a a/new", "a:d a/new:f"),
    ("a | a .wh.a", "a:f"),
    ("a/old | a | a/", "a:d"),
    ("a/old | a a/", "a:d"),
    ("a | a/x/ a", None),
    ("usr/bin/ bin>usr/bin | bin/tool", "bin:l usr:d usr/bin:d usr/bin/tool:f"),
    ("usr/bin/x bin>/usr/bin | bin/.wh.x", "bin:l usr:d usr/bin:d"),
    ("usr/ bin>usr | bin/one bin/ bin/two", "bin:d bin/two:f usr:d usr/one:f"),
    ("a | b=a .wh.a", "b:f"),
    ("a | ", "a:f"),
    ("a | .wh.a | a | .wh.a | a", "a:f"),
]


@pytest.mark.parametrize(("layers", "expected"), SCENARIOS)
def test_overlayfs_shows_what_the_layers_mean(tmp_path, layers, expected):
    if expected is None:
        with pytest.raises(BadImage, match="cannot unpack 'a/x': a parent is not a directory"):
            stack(tmp_path, *map(sketch, layers.split("|")))
        return
    names = [path.name for path in stack(tmp_path, *map(sketch, layers.split("|")))]
    shown = subprocess.check_output([sys.executable, "-c", SHOW_OVERLAY, *names], cwd=tmp_path, text=True)
    assert sorted(shown.split()) == sorted(expected.split())


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_attributes_survive(tmp_path, compression):
    xattrs = {"SCHILY.xattr.user.note": "kept", "SCHILY.xattr.user.overlay.redirect": "/elsewhere"}
    base = tar(directory("./tmp", 0o1777, mtime=7), file("/bin/su", "x", 0o4755, mtime=9, pax_headers=xattrs))
    top = tar(file("tmp/x"), entry("pipe", tarfile.FIFOTYPE), entry("null", tarfile.CHRTYPE, devmajor=1))
    lower, upper = stack(tmp_path, base, top, compress=COMPRESSORS[compression])
    su, implied = (lower / "bin/su").stat(), (upper / "tmp").stat()
    assert (stat.S_IMODE(su.st_mode), su.st_mtime) == (0o4755, 9)
    assert (stat.S_IMODE(implied.st_mode), implied.st_mtime) == (0o1777, 7)
    assert "user.overlay.redirect" not in os.listxattr(lower / "bin/su")
    assert os.getxattr(lower / "bin/su", "user.note") == b"kept"
    assert sorted(os.listdir(upper)) == ["pipe", "tmp"]


@pytest.mark.parametrize("compression", ["+gzip", "+zstd"])
def test_a_layer_may_be_compressed_in_pieces(tmp_path, compression):
    one = COMPRESSORS[compression]
    (layer,) = stack(tmp_path, sketch("a b"), compress=lambda data: one(data[:700]) + one(data[700:]))
    assert (layer / "b").read_text() == "b"


def test_a_layer_of_no_bytes_is_empty(tmp_path):
    assert os.listdir(*stack(tmp_path, b"")) == []


@pytest.mark.parametrize(
    ("ids", "wanted", "given"),
    [(65536, 999, 999), (65536, 1_000_660_000, 65534), (65536, -1, 65534), (1000, 5000, 0), (1, 999, 0)],
)
def test_an_owner_that_does_not_exist_becomes_nobody_or_root(ids, wanted, given):
    assert FileOwners(range(ids), range(ids), "").nearest(wanted, wanted) == (given, given)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("../x", "leads out of the image"),
        ("a/../../x", "leads out of the image"),
        ("x=../archive", "leads out of the image"),
        ("x=/etc/passwd", "hard link is not in the image"),
        ("etc>/etc x=etc/passwd", "too many levels"),
        ("a/ x=a", "Operation not permitted"),
        ("a/.wh...", "must name an entry"),
        ("a/.wh..", "must name an entry"),
        (".wh.", "must name an entry"),
        (".>/etc", "the root must be a directory"),
        ("a>b b>a a/x", "too many levels"),
        ("d/" * 300, "too many levels"),
        ("n" * 300, "File name too long"),
    ],
)
def test_bad_entries_are_refused_by_name(tmp_path, words, cause):
    with pytest.raises(BadImage, match=f"cannot unpack .*{cause}"):
        stack(tmp_path, sketch(words))


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_cut_layer_is_refused(tmp_path, compression):
    data = tar(file("a", os.urandom(50_000)))
    with pytest.raises(BadImage, match=r"not a sound tar archive|cannot unpack|wrong digest"):
        stack(tmp_path, data, compress=lambda whole: COMPRESSORS[compression](whole)[:30_000])


@pytest.mark.parametrize("position", [2, 10, 40, -6])
def test_a_damaged_gzip_stream_is_refused(tmp_path, position):
    def damage(whole):
        data = bytearray(COMPRESSORS["+gzip"](whole))
        data[position] ^= 0xFF
        return bytes(data)

    with pytest.raises(BadImage, match=r"not a sound tar archive|cannot unpack"):
        stack(tmp_path, tar(file("a", "hello" * 1000)), compress=damage)


@pytest.mark.parametrize("length", [512 + 5, 512 + 100, 1024, 1536])
def test_a_layer_needs_no_padding_or_trailer(tmp_path, length):
    (layer,) = stack(tmp_path, tar(file("a", "hello"))[:length])
    assert (layer / "a").read_text() == "hello"


def test_a_layer_that_ends_inside_a_sparse_files_header_is_refused(tmp_path):
    with open(tmp_path / "sparse", "wb") as sparse:
        for region in range(7):  # the first block of the header has room for four
            os.pwrite(sparse.fileno(), b"data", region << 20)
    whole = subprocess.check_output(["tar", "-cSf-", "--format=gnu", "sparse"], cwd=tmp_path)
    with pytest.raises(BadImage, match="unexpected end"):
        stack(tmp_path, whole[:519])


def test_a_layer_that_ends_inside_a_file_is_refused(tmp_path):
    with pytest.raises(BadImage, match="unexpected end"):
        stack(tmp_path, tar(file("a", "hello"))[: 512 + 4])


@isolated
async def test_as_many_layers_as_an_image_may_have_are_mounted(tmp_path):
    layers, before = [tmp_path / str(number) for number in range(MAX_LAYERS)], os.getcwd()
    for layer in layers:
        layer.mkdir()
        (layer / layer.name).touch()
    with OverlayMounts(tmp_path / "roots").mounted(layers, [tmp_path / "writable"]) as root:
        assert len(os.listdir(root)) == MAX_LAYERS
    assert os.getcwd() == before


def snapshot(root):
    states = {path: path.lstat() for path in (root, *root.rglob("*"))}
    return {path: (s.st_mode, s.st_uid, s.st_size, s.st_mtime_ns) for path, s in states.items()}


PATHS = st.lists(
    st.sampled_from(["a", "b", "victim", ".wh.a", ".wh.victim", ".wh..wh..opq"]), min_size=1, max_size=2
)
TARGETS = st.sampled_from(["OUT", "OUT/victim", "../outside", "../../outside", "..", "/", "a", "b", "../0"])
ENTRIES = st.tuples(
    st.sampled_from([file, directory, symlink, symlink, hardlink]), PATHS.map("/".join), TARGETS
)


@settings(max_examples=250)
@given(st.lists(st.lists(ENTRIES, max_size=5), min_size=1, max_size=3))
def test_no_entry_or_link_writes_outside_its_layer(layers):
    with tempfile.TemporaryDirectory() as name:
        home, lower = Path(name), []
        (outside := home / "outside").mkdir()
        (victim := outside / "victim").write_text("untouched")
        for number, entries in enumerate(layers):
            data = tar(
                *(
                    make(path, target.replace("OUT", str(outside))) if "link" in make.__name__ else make(path)
                    for make, path, target in entries
                )
            )
            (home / "archive").write_bytes(data)
            before = [snapshot(path) for path in (outside, *lower)]
            try:
                unpack(home / "archive", digest(data), home / str(number), lower, OWNERS, threading.Event())
            except BadImage:
                return
            finally:
                assert [snapshot(path) for path in (outside, *lower)] == before
                assert victim.stat().st_nlink == 1
                assert set(os.listdir(home)) == {"archive", "outside", *map(str, range(number + 1))}
            lower.append(home / str(number))
