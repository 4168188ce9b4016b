"""The cuts that matter most. tests/slow/test_interruption.py tries many more."""

from tests.e2e.interruption.harness import FULL_DISK, Cut, staged
from tests.e2e.interruption.scenarios import Apply, Delete, ImagePrune, Purge, Up


def test_commands_on_a_cluster(tmp_path):
    with staged(Apply, tmp_path) as apply:
        assert apply.interrupt(Cut("SIGTERM", 130, "send"))["hit"]
        for scenario, cut in (
            (Delete, Cut("SIGKILL", 2, "os.remove", "cluster")),
            (Up, Cut(FULL_DISK, 1, "commit", "cluster")),
            (Purge, Cut("SIGINT", 4, "os.rmdir")),
        ):
            assert scenario(apply.machine).interrupt(cut)["hit"]


def test_commands_on_the_image_cache(tmp_path):
    with staged(ImagePrune, tmp_path) as prune:
        assert prune.interrupt(Cut(FULL_DISK, 1))["hit"]
