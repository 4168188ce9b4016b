"""What the definition refuses on real Kubernetes beyond `schema.py`: as much of `validation.py` as fits.

The embedded cluster runs `validation.py` itself, so the definition that it stores has none of this.
"""

from typing import Any

from covey.api.objects import Obj, clone
from covey.api.schema_builders import struct

#: The controller reads a group whole.
MAX_GROUP_SIZE = 10_000

_SIZE = "spec.leaderWorkerTemplate.size"
_ROLLING = "spec.rolloutStrategy.rollingUpdateConfiguration"
_SURGE, _UNAVAILABLE = f"{_ROLLING}.maxSurge", f"{_ROLLING}.maxUnavailable"


def _rule(holds: str, path: str, message: str, *unless_unchanged: str) -> Obj:
    """A rule on the whole set, checked at creation and whenever one of the fields named last changes.

    Kubernetes runs it on every write, those of `scale` and `status` included, which upstream's webhook never
    sees. So `replicas` is never among those fields.
    """
    same = (f"oldSelf.value().{field} == self.{field}" for field in unless_unchanged)
    rule = f"{' && '.join(('oldSelf.hasValue()', *same))} || {holds}"
    return {"rule": rule, "optionalOldSelf": True, "message": message} | (
        {"fieldPath": f".{path}"} if path else {}
    )


def _groups(field: str, *, round_up: bool) -> str:
    """A count, or a percentage of `replicas`."""
    scaled = f"(int(self.{field}.replace('%', '')) * self.spec.replicas + {99 if round_up else 0}) / 100"
    return f"(type(self.{field}) == string ? {scaled} : int(self.{field}))"


_SURGE_GROUPS = _groups(_SURGE, round_up=True)
_LAST_GROUP = "self.spec.replicas + (surge < self.spec.replicas ? surge : self.spec.replicas) - 1"
_LONGEST_NAME = (
    f"size(self.metadata.name) + 1 + (self.spec.replicas > 0 ? size(string({_LAST_GROUP})) : 1) + "
    f"(self.{_SIZE} > 1 ? 1 + size(string(self.{_SIZE} - 1)) : 0)"
)

_SET_RULES = [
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


def _open(description: str, properties: Obj, *rules: tuple[str, str], **keywords: Any) -> Obj:
    """An object that keeps the fields that it does not declare. Optional ones must be nullable to be kept."""
    return struct(description, properties, *rules, **keywords) | {
        "x-kubernetes-preserve-unknown-fields": True
    }


_ANY = {"x-kubernetes-preserve-unknown-fields": True}
_LABEL = {"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
_CONTAINER = _open(
    "A Container.", {"name": _LABEL, "image": {"type": "string", "minLength": 1}}, required=["name", "image"]
)
_POD_SPEC = _open(
    "A PodSpec.",
    {
        "containers": {"type": "array", "items": _CONTAINER},
        "initContainers": {"type": "array", "items": _CONTAINER, "nullable": True},
        "restartPolicy": {"type": "string", "nullable": True},
    },
    ("!has(self.restartPolicy) || self.restartPolicy in ['', 'Always']", "restartPolicy must be Always"),
)
_CLAIM_SPEC = _open(
    "A PersistentVolumeClaimSpec.",
    {
        "accessModes": {"type": "array", "items": {"type": "string"}, "minItems": 1},
        "resources": _open(
            "What the volume needs.",
            {"requests": _open("Its size.", {"storage": _ANY}, required=["storage"])},
            required=["requests"],
        ),
    },
    required=["accessModes", "resources"],
)
_CLAIM = _open(
    "A PersistentVolumeClaim.",
    {
        "metadata": _open("Its name is the volume's.", {"name": _LABEL}, required=["name"]),
        "spec": _CLAIM_SPEC,
    },
    ("has(self.spec)", "spec is required"),
    required=["metadata"],
)


def with_rules(schema: Obj) -> Obj:
    """Returns a schema that refuses more, and stores what it accepts exactly as `schema` does."""
    stricter: Obj = clone(schema) | {"x-kubernetes-validations": _SET_RULES}
    group = stricter["properties"]["spec"]["properties"]["leaderWorkerTemplate"]["properties"]
    has_containers = "has(self.spec) && has(self.spec.containers) && size(self.spec.containers) > 0"
    for field in ("leaderTemplate", "workerTemplate"):
        rule = has_containers, "spec.containers must not be empty"
        group[field] = _open(group[field]["description"], {"spec": _POD_SPEC}, rule)
    group["volumeClaimTemplates"]["items"] = _CLAIM
    return stricter
