import pytest

from covey.linux.ids import IdRange, delegated_range


@pytest.mark.parametrize(
    ("table", "found"),
    [
        ("other:100000:65536\nme:165536:65536\n", IdRange(1, 165536, 65536)),
        ("# note\r\n\r\n1000:5000:10\r\nme:200000:1000000\r\n", IdRange(1, 200000, 65536)),
        ("me:x:1\nme:1:0\nmeme:1:10", None),
    ],
)
def test_the_users_subordinate_range(table, found):
    assert delegated_range(table, ("me", "1000")) == found
