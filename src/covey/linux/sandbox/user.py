"""Turns a container's user, groups and capabilities into options for bubblewrap and setpriv."""

from dataclasses import dataclass

from covey.api.process_user import ProcessUser
from covey.linux.ids import IdMap

_TO_SWITCH_USER = frozenset({"SETUID", "SETGID", "SETPCAP"})


@dataclass(frozen=True, slots=True)
class SandboxUser:
    """Uses the real ids if the cluster has them. Otherwise a nested user namespace maps them to id 0."""

    identity: ProcessUser
    ids: IdMap
    #: Keep the access of whoever started covey, whatever the uid. The host's files need that.
    owns_files: bool

    @property
    def nested(self) -> bool:
        uid = self.identity.uid
        return (uid != 0 and self.owns_files) or uid >= self.ids.uids or self._renames_gid

    @property
    def lost_groups(self) -> list[int]:
        """Supplementary groups that the cluster has no ids for."""
        return [g for g in self.identity.groups if g >= self.ids.gids or self._renames_gid]

    @property
    def _renames_gid(self) -> bool:
        return self.identity.gid >= self.ids.gids

    def id_maps(self) -> dict[str, str]:
        """The nested namespace's files in /proc."""
        gids = f"{self.identity.gid} 0 1" if self._renames_gid else self._same_gids()
        return {"uid_map": f"{self.identity.uid} 0 1", "gid_map": gids}

    def _same_gids(self) -> str:
        # A line cannot span the cluster's two ranges: the user's own id, and the subordinate ones.
        return f"0 0 1\n1 1 {self.ids.gids - 1}" if self.ids.gids > 1 else "0 0 1"

    def group_options(self) -> list[str]:
        """For a `setpriv` outside the sandbox; empty if it is not needed."""
        gid = self.identity.gid
        groups = [g for g in self.identity.groups if g not in self.lost_groups]
        if self._renames_gid or not (gid or groups):
            return []
        return [f"--regid={gid}", f"--groups={','.join(map(str, [gid, *groups]))}"]

    def bubblewrap_options(self) -> list[str]:
        kept = self.identity.capabilities
        if self.identity.uid != 0:
            kept = frozenset() if self.nested else kept | _TO_SWITCH_USER
        return [
            "--cap-drop",
            "ALL",
            *(word for name in sorted(kept) for word in ("--cap-add", f"CAP_{name}")),
        ]

    def setpriv_options(self, *, is_exec: bool) -> list[str]:
        """For a `setpriv` inside the sandbox; empty if bubblewrap has done it all."""
        uid = self.identity.uid
        if not is_exec and (uid == 0 or self.nested):
            return []
        if uid != 0 and self.nested:  # executing setpriv has already cost it every capability
            return ["--no-new-privs"]
        kept = "".join(f",+{name.lower()}" for name in sorted(self.identity.capabilities))
        return ["--no-new-privs", f"--reuid={uid}", "--inh-caps=-all", f"--bounding-set=-all{kept}"]
