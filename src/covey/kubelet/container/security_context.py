"""Resolves a container's user, groups and capabilities from its securityContext and its image."""

from covey.api.objects import Obj, dig
from covey.api.process_user import ALL_CAPABILITIES, DEFAULT_CAPABILITIES, ProcessUser
from covey.kubelet.pod.inputs import ConfigError, CreateError


def effective_security_context(pod: Obj, container: Obj) -> Obj:
    """Merges the pod's securityContext with the container's, like DetermineEffectiveSecurityContext."""
    return {**pod["spec"].get("securityContext", {}), **container.get("securityContext", {})}


def uses_default_seccomp(security: Obj) -> bool:
    """A privileged container has no filter, whatever its profile."""
    return dig(security, "seccompProfile", "type") == "RuntimeDefault" and not security.get("privileged")


def resolve_process_user(security: Obj, image_user: str, passwd: str, group: str) -> ProcessUser:
    """Returns who the container runs as. `passwd` and `group` are the text of those files in the image."""
    # The kubelet passes on the image's user without its group.
    user = str(security.get("runAsUser", image_user.partition(":")[0]))
    if security.get("runAsNonRoot"):
        _verify_non_root(user, from_run_as_user="runAsUser" in security)
    uid, account = _look_up_user(user or "0", _parse_rows(passwd, 6))
    gid = int(account[3]) if account and account[3].isdecimal() else 0
    gid = int(security.get("runAsGroup", gid))
    groups = {*security.get("supplementalGroups", ()), security.get("fsGroup", gid)}
    if account and security.get("supplementalGroupsPolicy") != "Strict":
        groups |= {int(row[2]) for row in _parse_rows(group, 4) if account[0] in row[3].split(",")}
    privileged = security.get("privileged")
    capabilities = ALL_CAPABILITIES if privileged else _capabilities(security.get("capabilities", {}))
    home = (account[5] if account else "") or "/"
    return ProcessUser(uid, gid, tuple(sorted(groups - {gid})), capabilities, home)


def _verify_non_root(user: str, *, from_run_as_user: bool) -> None:
    if user and not user.isdecimal():
        cause = f"image has non-numeric user ({user}), cannot verify user is non-root"
        raise ConfigError(f"container has runAsNonRoot and {cause}")
    if int(user or 0) == 0:
        raise ConfigError(
            "container's runAsUser breaks non-root policy"
            if from_run_as_user
            else "container has runAsNonRoot and image will run as root"
        )


def _parse_rows(table: str, width: int) -> list[list[str]]:
    rows = (line.split(":") for line in table.replace("\0", "").splitlines())
    return [row for row in rows if len(row) >= width and row[2].isdecimal()]


def _look_up_user(name: str, rows: list[list[str]]) -> tuple[int, list[str] | None]:
    if name.isdecimal():
        return int(name), next((row for row in rows if int(row[2]) == int(name)), None)
    for row in rows:
        if row[0] == name:
            return int(row[2]), row
    raise CreateError(f'the image runs as user "{name}", but does not define that user')


def _capabilities(changes: Obj) -> frozenset[str]:
    add, drop = ({c.upper() for c in changes.get(f, ())} for f in ("add", "drop"))
    base = frozenset() if "ALL" in drop else ALL_CAPABILITIES if "ALL" in add else DEFAULT_CAPABILITIES
    return (base | add & ALL_CAPABILITIES) - drop
