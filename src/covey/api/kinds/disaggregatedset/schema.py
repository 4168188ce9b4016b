"""The OpenAPI schemas of a DisaggregatedSet and a DisaggregatedSetRoleScaler.

The CEL rules are for real Kubernetes, where covey runs no webhook. `validation.py` checks the same and more.
"""

from covey.api.kinds.leaderworkerset.schema import LEADER_WORKER_SET_SCHEMA
from covey.api.objects import Obj, clone
from covey.api.schema_builders import CONDITIONS, OBSERVED_GENERATION, choice, count, list_by, struct

ALL_OR_NO_REPLICAS = "replicas must be zero for all non-External roles or non-zero for all non-External roles"
ONE_SLICE = "spec.slices > 1 is not supported while any role has scaling.mode: External (alpha restriction)"
NEEDS_TOPOLOGY = "topology is required when type is not None"
NO_PARTITION = (
    "partition is not supported by DisaggregatedSet; "
    "rolling updates are managed across roles by the DisaggregatedSet controller"
)

_IS_EXTERNAL = "(has(r.scaling) && r.scaling.mode == 'External')"
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}


def _role_spec() -> Obj:
    """A LeaderWorkerSet's spec, less what upstream leaves to that kind's webhook.

    So a role with no rollingUpdateConfiguration gets none, which means a surge of 1.
    """
    spec: Obj = clone(LEADER_WORKER_SET_SCHEMA["properties"]["spec"])
    group, rollout, network = (
        spec["properties"][field] for field in ("leaderWorkerTemplate", "rolloutStrategy", "networkConfig")
    )
    rolling = rollout["properties"]["rollingUpdateConfiguration"]
    for part in (rollout, rolling, network):
        del part["default"]
    for part in (group, group["properties"]["subGroupPolicy"]):  # each revision is a new LeaderWorkerSet
        part["x-kubernetes-validations"] = [
            rule for rule in part["x-kubernetes-validations"] if "oldSelf" not in rule["rule"]
        ]
    for field in ("maxSurge", "maxUnavailable"):  # validation.py refuses these in upstream's words
        for keyword in ("pattern", "minimum"):
            del rolling["properties"][field][keyword]
    rolling["x-kubernetes-validations"] = [{"rule": "self.partition == 0", "message": NO_PARTITION}]
    return spec


_ROLE = struct(
    "One role. Each of its revisions, in each slice, is a LeaderWorkerSet.",
    {
        "name": {
            "type": "string",
            "minLength": 1,
            "maxLength": 63,
            "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$",
        },
        "scaling": struct(
            "Where the number of groups comes from.",
            {"mode": choice("From spec.replicas, or from the role's scaler.", "Static", "External")},
        ),
        "metadata": struct(
            "The LeaderWorkerSets get these labels and annotations.",
            {
                "labels": _STRINGS,
                "annotations": _STRINGS,
                "name": {"type": "string"},
                "namespace": {"type": "string"},
                "finalizers": {"type": "array", "items": {"type": "string"}},
            },
        ),
        "spec": _role_spec(),
    },
    required=["name", "spec"],
)

_SPEC = struct(
    "The roles that should run.",
    {
        "roles": list_by("name", _ROLE, minItems=2, maxItems=10),
        "slices": count("Copies of all the roles. Each rolls out alone.", default=1, minimum=1, maximum=100),
        "placementPolicy": struct(
            "Keeps each slice in one topology domain. A change takes effect with the next rollout.",
            {
                "type": choice(
                    "ExclusiveSlice keeps the set's other slices out of that domain, and ExclusiveTopology "
                    "those of every set.",
                    *("None", "ExclusiveSlice", "ExclusiveTopology"),
                ),
                "topology": {"type": "string", "description": "The node label that defines a domain."},
            },
            ("self.type == 'None' || has(self.topology) && self.topology != ''", NEEDS_TOPOLOGY),
        ),
    },
    (
        f"self.roles.all(r, {_IS_EXTERNAL} || r.spec.replicas > 0) || "
        f"self.roles.all(r, {_IS_EXTERNAL} || r.spec.replicas == 0)",
        ALL_OR_NO_REPLICAS,
    ),
    (f"self.slices == 1 || !self.roles.exists(r, {_IS_EXTERNAL})", ONE_SLICE),
    required=["roles"],
)

_ROLE_STATUS = struct(
    "One role, over all slices and revisions.",
    {
        "name": {"type": "string"},
        "replicas": count("Groups that exist."),
        "readyReplicas": count("Groups whose pods are all Ready."),
        "updatedReplicas": count("Groups at the current revision."),
    },
    required=["name"],
)

DISAGGREGATED_SET_SCHEMA = struct(
    "Several roles, such as prefill and decode, that roll out together.",
    {
        "spec": _SPEC,
        "status": struct(
            "What the controller last saw.",
            {
                "observedGeneration": OBSERVED_GENERATION,
                "roleStatuses": list_by("name", _ROLE_STATUS),
                "conditions": CONDITIONS,
            },
        ),
    },
    required=["spec"],
)

ROLE_SCALER_SCHEMA = struct(
    "Lets an autoscaler set the number of groups in one role of a DisaggregatedSet.",
    {
        "spec": struct(
            "What the autoscaler asks for.",
            {"replicas": count("The number of groups.", default=0)},
            required=["replicas"],
        ),
        "status": struct(
            "What the controller last saw.",
            {
                "replicas": count("Groups that exist, in all revisions."),
                "selector": {"type": "string", "description": "Selects the role's leaders."},
                "observedGeneration": OBSERVED_GENERATION,
                "conditions": CONDITIONS,
            },
        ),
    },
)
