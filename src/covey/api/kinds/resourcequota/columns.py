"""The columns that `kubectl get` prints for the ResourceQuota kind."""

from covey.api.columns import AGE, NAME, computed_column
from covey.api.objects import Obj, dig


def _quota(quota: Obj, *, limits: bool) -> str:
    hard, used = dig(quota, "status", "hard", default={}), dig(quota, "status", "used", default={})
    names = (name for name in sorted(hard) if name.startswith("limits.") == limits)
    return ", ".join(f"{name}: {used.get(name, '0')}/{hard[name]}" for name in names)


COLUMNS = [
    NAME,
    computed_column("Request", lambda quota: _quota(quota, limits=False)),
    computed_column("Limit", lambda quota: _quota(quota, limits=True)),
    AGE,
]
