"""The part of tests/compat that needs FUSE and clock faults, which came with 8c4878a."""

import json
import time

import pytest

from covey import Cluster
from covey.linux.clock.vdso import clock_problem
from tests.compat import RELEASES
from tests.compat.archive import faults_of, unpacked
from tests.compat.test_programs import HERE, python
from tests.linux.fuse.mounts import needs_fuse
from tests.support.command import covey
from tests.support.waiting import until

pytestmark = [
    needs_fuse,
    pytest.mark.skipif(bool(clock_problem()), reason=str(clock_problem())),
    pytest.mark.parametrize("release", RELEASES[1:]),
]
SWITCHES = {
    "strict": True,
    "disk_faults": True,
    "clock_faults": True,
    "webhooks": False,
    "network_policy": False,
}


def test_the_program(release, tmp_path):
    assert python(tmp_path, HERE / release / "program.py", "disks-and-clocks") == "done\n"


def test_a_killed_cluster_resumes_and_finishes_its_deletions(release, tmp_path):
    with unpacked(release, tmp_path) as home:
        stored = json.loads((home / "expected.json").read_text())["crashed"]
        doomed = [home / "crashed" / name for name in stored["doomed"]]
        assert [path.is_dir() for path in doomed] == [True, True]
        with Cluster(home / "crashed", offline=True) as cluster:
            until(lambda: not any(path.exists() for path in doomed))
            assert not (cluster.dir / "unowned.txt").exists()
            assert SWITCHES.items() <= json.loads((cluster.dir / "settings.json").read_text()).items()

            until(lambda: cluster.get("db")["status"]["containerStatuses"][0]["restartCount"])
            cluster.wait()
            assert cluster.exec("db", "cat", "/data/x").stdout == "kept\n"
            assert faults_of(cluster) == stored["faultDetails"]
            assert "No space left" in cluster.exec("db", "touch", "/data/y", check=False).stderr
            assert time.time() - int(cluster.exec("db", "date", "+%s").stdout) == pytest.approx(86400, abs=60)

            cluster.faults.heal()
            cluster.exec("db", "touch", "/data/y")
            assert time.time() - int(cluster.exec("db", "date", "+%s").stdout) < 60
            covey("down", "--purge", "--dir", cluster.dir)
