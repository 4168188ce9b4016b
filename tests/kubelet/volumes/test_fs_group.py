import os
import stat

from covey.kubelet.volumes.fs_group import set_volume_ownership
from covey.linux import file_tree


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_it_reaches_any_depth_and_follows_no_link(tmp_path):
    (outside := tmp_path / "outside").touch(0o400)
    deepest = volume = tmp_path / "volume"
    volume.mkdir(0o700)
    for _ in range(1200):
        (deepest := deepest / "d").mkdir(0o700)
    try:
        (deepest / "file").touch(0o400)
        (deepest / "link").symlink_to(outside)
        volume.chmod(0o2770)
        set_volume_ownership(volume, os.getgid(), only_on_root_mismatch=True)
        assert mode_of(deepest) == 0o700
        set_volume_ownership(volume, os.getgid(), only_on_root_mismatch=False)
        assert list(map(mode_of, (volume, deepest, deepest / "file", outside))) == [
            0o2770,
            0o2770,
            0o660,
            0o400,
        ]
    finally:
        file_tree.remove(volume)  # pytest's own clean-up recurses
