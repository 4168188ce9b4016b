"""A fault as `list`, `status` and `why` show it."""

from datetime import UTC, datetime
from typing import TypedDict

from covey.faults.fault import Fault


class FaultView(TypedDict):
    id: str
    kind: str
    description: str
    startedAt: str | None
    endsAt: str | None
    warning: str | None
    error: str | None


def fault_view(fault: Fault) -> FaultView:
    return {
        "id": fault.id,
        "kind": fault.kind,
        "description": str(fault),
        "startedAt": _timestamp(fault.started_at),
        "endsAt": _timestamp(fault.ends_at),
        "warning": fault.warning or None,
        "error": fault.error or None,
    }


def remarks(view: FaultView) -> list[str]:
    """When the fault ends, by the local clock, and what is wrong with it."""
    found = [f"until {datetime.fromisoformat(view['endsAt']).astimezone():%X}"] if view["endsAt"] else []
    found += [view["warning"]] if view["warning"] else []
    return [*found, f"not in force: {view['error']}"] if view["error"] else found


def _timestamp(instant: float | None) -> str | None:
    if instant is None:
        return None
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
