import pytest

from covey.kubelet.eviction.manager import disk_usage
from covey.kubelet.eviction.planner import StorageUsage, eviction_message

MI = 1 << 20
POD = {
    "spec": {
        "containers": [
            {"name": name, "resources": {"limits": {"ephemeral-storage": "4Mi"}}} for name in "ab"
        ],
        "volumes": [
            {"name": "sized", "emptyDir": {"sizeLimit": "2Mi"}},
            {"name": "plain", "emptyDir": {}},
            {"name": "memory", "emptyDir": {"medium": "Memory"}},
        ],
    }
}


@pytest.mark.parametrize(
    ("volumes", "containers", "message"),
    [
        ({"sized": 2, "memory": 99}, {"a": 4, "b": 2}, None),
        ({"sized": 3}, {"a": 9}, 'Usage of EmptyDir volume "sized" exceeds the limit "2Mi". '),
        (
            {"plain": 6},
            {"a": 3},
            "Pod ephemeral local storage usage exceeds the total limit of containers 8Mi. ",
        ),
        ({}, {"b": 5}, 'Container b exceeded its local ephemeral storage limit "4Mi". '),
    ],
)
def test_eviction_message(volumes, containers, message):
    usage = StorageUsage(
        *({name: size * MI for name, size in each.items()} for each in (volumes, containers))
    )
    assert eviction_message(POD, usage) == message


def test_holes_and_links_take_no_room(tmp_path):
    (tmp_path / "data").write_bytes(b"x" * MI)
    (tmp_path / "hard").hardlink_to(tmp_path / "data")
    (tmp_path / "soft").symlink_to("/usr")
    with (tmp_path / "sparse").open("wb") as sparse:
        sparse.truncate(100 * MI)
    assert MI <= disk_usage([tmp_path, tmp_path / "absent"]) < 2 * MI
