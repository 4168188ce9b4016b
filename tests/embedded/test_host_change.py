import pytest

from covey.embedded.host_change import Host, describe_change


@pytest.mark.parametrize(
    ("now", "change"),
    [
        (Host("/app", "/a:/b:/a"), ""),
        (Host("/", "/a:/b"), "the working directory was /app, and is now /"),
        (Host("/app", "/b:/c"), "PATH has lost /a; PATH has gained /c"),
        (Host("/app", "/b:/a"), "PATH is in another order"),
    ],
)
def test_a_change_is_described(now, change):
    assert describe_change(Host("/app", "/a:/b"), now).partition("start, ")[2] == change
