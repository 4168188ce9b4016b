import pytest

from covey.kubelet.container.security_context import resolve_process_user
from covey.kubelet.pod.inputs import ConfigError


@pytest.mark.parametrize(
    ("security", "image_user", "ids"),
    [
        ({}, "", (0, 0, ())),
        ({}, "app", (70, 71, (80,))),
        ({}, "70:extra", (70, 71, (80,))),
        ({"runAsUser": 5}, "app:extra", (5, 0, ())),
        ({"runAsGroup": 6, "fsGroup": 7, "supplementalGroupsPolicy": "Strict"}, "app", (70, 6, (7,))),
    ],
)
def test_identity(security, image_user, ids):
    identity = resolve_process_user(
        security, image_user, "junk\napp:x:70:71::/home/app:", "extra:x:80:other,app"
    )
    assert (identity.uid, identity.gid, identity.groups) == ids


@pytest.mark.parametrize(
    ("security", "image_user", "cause"),
    [
        ({"runAsNonRoot": True}, "app", "non-numeric"),
        ({"runAsNonRoot": True, "runAsUser": 0}, "5", "breaks non-root policy"),
        ({}, "ghost", 'user "ghost"'),
    ],
)
def test_an_unusable_identity_is_named(security, image_user, cause):
    with pytest.raises(ConfigError, match=cause):
        resolve_process_user(security, image_user, "", "")
