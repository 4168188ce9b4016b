"""Words the events about ids that a rootless container cannot have."""

from covey.api.objects import Obj, dig
from covey.linux.sandbox.user import SandboxUser

NO_SUBORDINATE_IDS = (
    "this user has no subordinate ids (`covey doctor` says how to get them), so a container has one uid "
    "and one gid: chown, su and supplementary groups such as fsGroup do not work"
)


def id_warnings(pod: Obj, container: Obj, user: SandboxUser) -> dict[str, str]:
    """Returns each event's message by its reason."""
    warnings = {}
    if user.lost_groups and not user.ids.has_subordinates:
        warnings["NoSubordinateIds"] = NO_SUBORDINATE_IDS
    elif user.lost_groups:
        warnings["GroupOutOfRange"] = (
            f"container {container['name']} runs without the groups {user.lost_groups}, as the cluster has "
            f"only gids below {user.ids.gids}: use a lower fsGroup or supplementalGroups"
        )
    mounted = {mount["name"] for mount in container.get("volumeMounts", ())}
    volumes = (volume for volume in pod["spec"].get("volumes", ()) if volume["name"] in mounted)
    if user.nested and user.identity.uid and (keys := [v["name"] for v in volumes if _is_for_group(pod, v)]):
        remedy = "an image other than host" if user.owns_files else "subordinate ids that hold that uid"
        warnings["SecretOwner"] = (
            f"the files of volume {keys[0]} belong to uid {user.identity.uid} here, not root, so a program "
            f"such as PostgreSQL refuses a key that its group can read: copy it with mode 0600, "
            f"or use {remedy}"
        )
    return warnings


def _is_for_group(pod: Obj, volume: Obj) -> bool:
    """Whether a Secret's files can be read by their group, but not by others."""
    secret = volume.get("secret", {})
    default = secret.get("defaultMode", 0o644)
    added = 0o040 if dig(pod, "spec", "securityContext", "fsGroup") is not None else 0
    modes = [item.get("mode", default) for item in secret.get("items", ())] or [default]
    return any((mode | added) & 0o044 == 0o040 for mode in modes)
