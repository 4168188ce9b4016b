"""Finds the uids and gids that a cluster can map. Inside it the user is 0, and subordinate ids follow."""

import os
import pwd
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_WANTED = 65536


@dataclass(frozen=True, slots=True)
class IdMap:
    """How many ids exist in a user namespace."""

    uids: int
    gids: int

    @property
    def has_subordinates(self) -> bool:
        return self.uids > 1 and self.gids > 1


class IdRange(NamedTuple):
    """One line of a uid_map or gid_map."""

    inside: int
    outside: int
    length: int


def current_id_map() -> IdMap:
    uids, gids = (
        sum(int(line.split()[2]) for line in Path("/proc/self", name).read_text().splitlines())
        for name in ("uid_map", "gid_map")
    )
    return IdMap(uids, gids)


def delegated_range(table: str, owners: tuple[str, ...]) -> IdRange | None:
    """The largest range that an /etc/subuid or /etc/subgid gives to one of `owners`, placed from 1."""
    rows = (line.strip().split(":") for line in table.splitlines())
    ranges = [
        IdRange(1, int(row[1]), min(int(row[2]), _WANTED))
        for row in rows
        if len(row) == 3 and row[0] in owners and row[1].isdigit() and row[2].isdigit() and int(row[2])
    ]
    return max(ranges, key=lambda found: found.length, default=None)


def subordinate_ranges() -> tuple[IdRange, IdRange] | None:
    """Returns the subordinate uids and gids that this user can map, or None if there are none."""
    if os.geteuid() == 0:
        have = current_id_map()
        own = IdRange(1, 1, _WANTED - 1)
        return (own, own) if min(have.uids, have.gids) >= _WANTED and os.getegid() == 0 else None
    if not (shutil.which("newuidmap") and shutil.which("newgidmap")):
        return None
    try:
        owners = (pwd.getpwuid(os.geteuid()).pw_name, str(os.geteuid()))
        uids, gids = (
            delegated_range(Path("/etc", name).read_text(), owners) for name in ("subuid", "subgid")
        )
    except (KeyError, OSError):
        return None
    return (uids, gids) if uids and gids else None
