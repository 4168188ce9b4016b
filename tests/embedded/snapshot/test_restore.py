import hashlib
import json
import os

import pytest

from covey.api.errors import CoveyError
from covey.embedded.directory import ClusterDirectory
from covey.embedded.settings import Settings
from covey.embedded.snapshot.restore import read_snapshot, restore_snapshot

STORE = b"a store"


def entry(depth, name, kind="directory", size=0, target="", mode=0o750):
    return [depth, name, kind, mode, os.getuid(), os.getgid(), 5_000_000_000, size, target, {}]


CLAIM = [entry(0, "claims"), entry(1, "v1"), entry(2, "default_data_1")]


def format_1(path, *entries, **fields):
    """Written out here, so that a change to the format's writer cannot change it."""
    (path / "files").mkdir(parents=True)
    (path / "store.db").write_bytes(STORE)
    for index, each in enumerate(entries):
        if each[2] == "file":
            (path / "files" / str(index)).write_bytes(b"x" * each[7])
    manifest = {
        "kind": "covey-snapshot",
        "format": 1,
        "settings": {"nodes": 2, "zones": 1, "images": [["a", "host"]], "offline": True},
        "store": hashlib.sha256(STORE).hexdigest(),
        "entries": entries,
    }
    (path / "snapshot.json").write_text(json.dumps(manifest | fields))
    return path


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "cluster").mkdir()
    return ClusterDirectory(tmp_path / "cluster")


def test_format_1_opens_whole(tmp_path, directory):
    files = [entry(3, "a", "file", 3, mode=0o640), entry(3, "b", "link", 3), entry(3, "c", "symlink", 0, "/")]
    snapshot = format_1(tmp_path / "s", *CLAIM, *files)
    assert read_snapshot(snapshot).settings == Settings(2, 1, (("a", "host"),), offline=True)
    restore_snapshot(snapshot, directory, durably=True)
    claim = directory.path / "claims/v1/default_data_1"
    assert sorted(os.listdir(directory.path)) == ["claims", "store.db"]
    assert (directory.store.read_bytes(), (claim / "a").read_bytes()) == (STORE, b"xxx")
    assert ((claim / "a").stat().st_mode & 0o777, claim.stat().st_mtime) == (0o640, 5)
    assert (claim / "b").samefile(claim / "a")
    assert os.readlink(claim / "c") == "/"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: os.truncate(s / "snapshot.json", 90), "snapshot.json is cut short"),
        (lambda s: os.truncate(s / "store.db", 2), "store.db is cut short"),
        (lambda s: os.truncate(s / "files/3", 2), "files/3 is not the 3 bytes of 'a'"),
        (lambda s: (s / "files/3").unlink(), "files/3 is missing"),
        (lambda s: (s / "snapshot.json").unlink(), "not a snapshot that covey made"),
        (lambda s: (s / "snapshot.json").write_text('{"kind": "other"}'), "not a snapshot that covey made"),
        (lambda s: (s / "snapshot.json").write_text('{"kind": "covey-snapshot", "format": 2}'), "upgrade"),
        (lambda s: s.rename(s.with_name("moved")), "there is no snapshot"),
    ],
)
def test_a_damaged_foreign_or_newer_snapshot_is_refused_before_any_write(
    tmp_path, directory, damage, message
):
    snapshot = format_1(tmp_path / "s", *CLAIM, entry(3, "a", "file", 3))
    damage(snapshot)
    with pytest.raises(CoveyError, match=message):
        restore_snapshot(snapshot, directory, durably=False)
    assert not os.listdir(directory.path)


@pytest.mark.parametrize(
    "entries",
    [
        [*CLAIM, entry(3, "..")],
        [*CLAIM, entry(3, "../../../../a", "file")],
        [*CLAIM, entry(3, "out", "symlink", 0, ".."), entry(4, "a", "file")],
        [*CLAIM[:2], entry(2, "default_data_1", "symlink", 0, "/")],
        [*CLAIM, entry(3, "a", "link", 0)],
        [*CLAIM, entry(3, "a", "device")],
        [entry(0, "kubeconfig", "file")],
        [entry(-1, "claims")],
    ],
)
def test_no_entry_leads_out_of_the_volumes(tmp_path, directory, entries):
    with pytest.raises(CoveyError, match="is damaged"):
        restore_snapshot(format_1(tmp_path / "s", *entries), directory, durably=False)
    assert not os.listdir(directory.path)


def test_a_directory_that_has_a_cluster_is_left_alone(tmp_path, directory):
    directory.store.write_text("mine")
    with pytest.raises(CoveyError, match="holds a cluster"):
        restore_snapshot(format_1(tmp_path / "s", *CLAIM), directory, durably=False)
    assert directory.store.read_text() == "mine"
