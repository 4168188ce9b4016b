"""The OpenAPI schema of a LeaderWorkerSet.

On real Kubernetes covey runs no webhook, so the schema holds every default, and CEL rules that refuse what
the controller cannot handle. It leaves the templates open, which keeps it to a few kilobytes.
`rules.py` adds to it for real Kubernetes.
"""

from covey.api.objects import Obj
from covey.api.schema_builders import CONDITIONS, OBSERVED_GENERATION, choice, count, struct

_INT32_MAX = 2**31 - 1


def _count_or_percent(description: str, default: int) -> Obj:
    return {
        "description": description,
        "x-kubernetes-int-or-string": True,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "pattern": "^(100|[0-9]{1,2})%$",
        "minimum": 0,
        "maximum": _INT32_MAX,
        "default": default,
    }


def _template(description: str) -> Obj:
    return {"type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": True}


_GROUP = struct(
    "The pods of one group: a leader and its workers.",
    {
        "leaderTemplate": _template(
            "The leader's pod template. Without one, the leader uses workerTemplate."
        ),
        "workerTemplate": _template("The workers' pod template."),
        "size": count("Pods in each group, the leader included.", minimum=1, default=1),
        "restartPolicy": choice(
            "What a failed pod or restarted container does to its group. RecreateGroupOnPodRestart replaces "
            "the whole group, RecreateGroupAfterStart does so once none of its pods is pending, and None "
            "leaves the others alone. Default is an old name for None.",
            *("RecreateGroupOnPodRestart", "RecreateGroupAfterStart", "None", "Default"),
        ),
        "subGroupPolicy": struct(
            "Splits each group into subgroups.",
            {
                "subGroupPolicyType": choice(
                    "Whether the leader is in the first subgroup, or in none.",
                    "LeaderWorker",
                    "LeaderExcluded",
                ),
                "subGroupSize": count("Pods in each subgroup. It divides size or size - 1.", minimum=1),
            },
            ("self.subGroupSize == oldSelf.subGroupSize", "subGroupSize is immutable"),
            required=["subGroupSize"],
        ),
        "volumeClaimTemplates": {
            "type": "array",
            "description": "Claims to make for each pod. They outlive a restart of the group.",
            "items": _template("A PersistentVolumeClaim."),
        },
        "persistentVolumeClaimRetentionPolicy": struct(
            "When the claims are deleted.",
            {
                "whenDeleted": choice("When the LeaderWorkerSet is deleted.", "Retain", "Delete"),
                "whenScaled": choice("When their pod is scaled away.", "Retain", "Delete"),
            },
        ),
    },
    (
        "!has(self.subGroupPolicy) || self.subGroupPolicy.subGroupSize <= self.size && "
        "((self.size - 1) % self.subGroupPolicy.subGroupSize == 0 || "
        "self.size % self.subGroupPolicy.subGroupSize == 0 && "
        "self.subGroupPolicy.subGroupPolicyType == 'LeaderWorker')",
        "subGroupSize must divide size - 1, or size unless the leader is excluded, and not exceed size",
    ),
    ("has(self.subGroupPolicy) == has(oldSelf.subGroupPolicy)", "subGroupPolicy cannot be added or removed"),
    required=["workerTemplate"],
)

_ROLLOUT = struct(
    "How groups are replaced when the templates change.",
    {
        "type": choice("The only strategy is RollingUpdate.", "RollingUpdate"),
        "rollingUpdateConfiguration": struct(
            "The pace of a rolling update.",
            {
                "maxUnavailable": _count_or_percent("Groups that may be down. A percentage rounds down.", 1),
                "maxSurge": _count_or_percent("Extra groups that may run. A percentage rounds up.", 0),
                "partition": count("Groups below this index keep the old revision.", default=0),
            },
            default={},
        ),
    },
    default={},
)

_SPEC = struct(
    "The groups that should run.",
    {
        "replicas": count("The number of groups.", default=1, maximum=1_000_000),
        "leaderWorkerTemplate": _GROUP,
        "rolloutStrategy": _ROLLOUT,
        "startupPolicy": choice(
            "Whether workers start once their leader exists, or once it is Ready.",
            "LeaderCreated",
            "LeaderReady",
        ),
        "networkConfig": struct(
            "The DNS names of the pods.",
            {
                "subdomainPolicy": choice(
                    "Shared makes one headless Service for all pods, and UniquePerReplica one for each "
                    "group. LeadersSharedWorkersDedicated makes one for all leaders and one for each "
                    "group's workers.",
                    *("Shared", "UniquePerReplica", "LeadersSharedWorkersDedicated"),
                )
            },
            default={},
        ),
    },
    required=["leaderWorkerTemplate"],
)

_STATUS = struct(
    "What the controller last saw.",
    {
        "replicas": count("Groups that exist."),
        "readyReplicas": count("Groups whose pods are all Ready."),
        "updatedReplicas": count("Groups at the current revision."),
        "observedGeneration": OBSERVED_GENERATION,
        "hpaPodSelector": {"type": "string", "description": "Selects the leaders, for autoscalers."},
        "conditions": CONDITIONS,
    },
)

LEADER_WORKER_SET_SCHEMA = struct(
    "Replicated groups of pods, each a leader and its workers, that start, restart and roll out together.",
    {"spec": _SPEC, "status": _STATUS},
    required=["spec"],
)
