"""Maps a container's user and groups onto the ids that the cluster has."""

from dataclasses import dataclass

from covey.api.process_user import ProcessUser
from covey.linux.ids import IdMap, IdRange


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
    def hooks_can_mount(self) -> bool:
        """In a nested namespace, an OCI hook runs as the container's user, and only root has capabilities."""
        return not self.nested or self.identity.uid == 0

    @property
    def lost_groups(self) -> list[int]:
        """Supplementary groups that the cluster has no ids for."""
        return [group for group in self.identity.groups if not self.has_gid(group)]

    @property
    def uid_map(self) -> list[IdRange]:
        """The nested namespace's uids."""
        return [IdRange(self.identity.uid, 0, 1)]

    @property
    def gid_map(self) -> list[IdRange]:
        """The gids that exist in the container."""
        # A line cannot span the cluster's two ranges: the user's own id, and the subordinate ones.
        subordinate = [IdRange(1, 1, self.ids.gids - 1)] if self.ids.gids > 1 else []
        return [IdRange(self.identity.gid if self._renames_gid else 0, 0, 1), *subordinate]

    def has_gid(self, gid: int) -> bool:
        return any(0 <= gid - first < length for first, _, length in self.gid_map)

    @property
    def _renames_gid(self) -> bool:
        return self.identity.gid >= self.ids.gids
