"""The CEL rules that relate a LeaderWorkerSet's name, replicas, size and rollout limits to one another.

Kubernetes runs a rule on every write, those of `scale` and `status` included, which upstream's webhook never
sees. So a rule is checked at creation, and later only when a field that it reads changes, `replicas` aside.
"""

from covey.api.objects import Obj

#: The controller reads a group whole.
MAX_GROUP_SIZE = 10_000

_SIZE = "spec.leaderWorkerTemplate.size"
_ROLLING = "spec.rolloutStrategy.rollingUpdateConfiguration"
_SURGE, _UNAVAILABLE = f"{_ROLLING}.maxSurge", f"{_ROLLING}.maxUnavailable"


def _rule(holds: str, path: str, message: str, *unless_unchanged: str) -> Obj:
    same = (f"oldSelf.value().{field} == self.{field}" for field in unless_unchanged)
    rule = f"{' && '.join(('oldSelf.hasValue()', *same))} || {holds}"
    return {"rule": rule, "optionalOldSelf": True, "message": message} | (
        {"fieldPath": f".{path}"} if path else {}
    )


def _groups(field: str, *, round_up: bool) -> str:
    """A count, or a percentage of `replicas`."""
    scaled = f"(int(self.{field}.replace('%', '')) * self.spec.replicas + {99 * round_up}) / 100"
    return f"(type(self.{field}) == string ? {scaled} : int(self.{field}))"


_SURGE_GROUPS = _groups(_SURGE, round_up=True)
_LAST_GROUP = "self.spec.replicas + (surge < self.spec.replicas ? surge : self.spec.replicas) - 1"
_LONGEST_NAME = (
    f"size(self.metadata.name) + 1 + (self.spec.replicas > 0 ? size(string({_LAST_GROUP})) : 1) + "
    f"(self.{_SIZE} > 1 ? 1 + size(string(self.{_SIZE} - 1)) : 0)"
)

SET_RULES = [
    _rule(
        "self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",
        "",
        "metadata.name must be a DNS-1035 label: lower case letters, digits and '-', starting with a letter",
    ),
    _rule(
        f"[{_SURGE_GROUPS}].all(surge, {_LONGEST_NAME} <= 63)",
        "",
        "metadata.name is too long: the last pod's hostname, surge included, would exceed 63 characters",
        *(_SIZE, _SURGE),
    ),
    _rule(
        f"self.{_SIZE} <= {MAX_GROUP_SIZE}",
        _SIZE,
        f"covey runs groups of at most {MAX_GROUP_SIZE} pods",
        _SIZE,
    ),
    _rule(
        f"self.spec.replicas * self.{_SIZE} < {2**31}",
        "spec.replicas",
        f"the product of replicas and worker replicas must not exceed {2**31 - 1}",
        _SIZE,
    ),
    _rule(
        f"self.spec.replicas == 0 || {_SURGE_GROUPS} > 0 || {_groups(_UNAVAILABLE, round_up=False)} > 0",
        _UNAVAILABLE,
        "must not be 0 when `maxSurge` is 0",
        *(_SURGE, _UNAVAILABLE),
    ),
]
