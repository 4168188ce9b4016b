"""Tells how this run's working directory and PATH, which host containers get, differ from the last run's."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from covey.embedded.directory import ClusterDirectory


class Host(NamedTuple):
    cwd: str
    path: str

    @classmethod
    def current(cls) -> "Host":
        return cls(os.getcwd(), os.environ.get("PATH", os.defpath))


def describe_change(before: Host, now: Host) -> str:
    changes = []
    if before.cwd != now.cwd:
        changes.append(f"the working directory was {before.cwd}, and is now {now.cwd}")
    old, new = (list(dict.fromkeys(host.path.split(":"))) for host in (before, now))
    if lost := [entry for entry in old if entry not in new]:
        changes.append(f"PATH has lost {':'.join(lost)}")
    if gained := [entry for entry in new if entry not in old]:
        changes.append(f"PATH has gained {':'.join(gained)}")
    if old != new and not (lost or gained):
        changes.append("PATH is in another order")
    return f"since the cluster's previous start, {'; '.join(changes)}" if changes else ""


def host_change(directory: ClusterDirectory) -> str:
    """The record only serves messages, so one that is missing or damaged means no change."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return describe_change(Host(**json.loads(directory.host_record.read_bytes())), Host.current())
    return ""


def record_host(directory: ClusterDirectory) -> None:
    with suppress(OSError):
        directory.host_record.write_text(json.dumps(Host.current()._asdict()))
