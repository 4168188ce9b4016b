import subprocess
import sys

import pytest

from covey.linux.file_tree import remove, walk
from tests.support.data import make_deep
from tests.support.programs import program


def test_any_depth_is_walked_from_the_bottom_and_removed(tmp_path):
    (top := tmp_path / "top").mkdir()
    make_deep(top)
    assert [entry.name for entry in walk(top)] == ["bottom", *["level"] * 1200, "top"]
    remove(top)
    remove(top)
    assert not top.exists()


def test_links_are_removed_and_never_followed(tmp_path):
    for name in ("top", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "outside/kept").touch()
    for link in ("top/link", "link"):
        (tmp_path / link).symlink_to(tmp_path / "outside")
    remove(tmp_path / "top")
    remove(tmp_path / "link")
    assert [path.name for path in tmp_path.rglob("*")] == ["outside", "kept"]


def test_a_walk_does_not_follow_a_directory_that_is_moved_out(tmp_path):
    (tmp_path / "top/a/b").mkdir(parents=True)
    entries = walk(tmp_path / "top")
    assert next(entries).name == "b"
    (tmp_path / "top/a").rename(tmp_path / "a")
    with pytest.raises(OSError, match="was moved"):
        next(entries)


def test_what_is_mounted_inside_is_not_removed(tmp_path):
    (tmp_path / "top/mounted").mkdir(parents=True)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").touch()
    script = f"mount --bind outside top/mounted && exec {sys.executable} -m covey.linux.namespaces top"
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert "'mounted': something is mounted there" in done.stderr
    assert (tmp_path / "outside/kept").exists()
