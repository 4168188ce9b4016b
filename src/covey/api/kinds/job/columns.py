"""Rows of the kinds that make or scale pods."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    UNKNOWN,
    UNSET,
    Column,
    age,
    computed,
    joined,
    label_list,
    label_selector,
    listed,
    plain,
)
from covey.api.objects import Obj, controller_of, dig, has_condition, is_terminating, parse_time


def _containers(*spec: str) -> list[Column]:
    def each(field: str, obj: Obj) -> str:
        return joined((c.get(field, "") for c in listed(obj, *spec, "template", "spec", "containers")), "")

    return [
        computed("Containers", lambda obj: each("name", obj)).wide(),
        computed("Images", lambda obj: each("image", obj)).wide(),
    ]


def _selector(*spec: str) -> Column:
    return computed("Selector", lambda obj: label_selector(dig(obj, *spec, "selector"))).wide()


def _ready(obj: Obj) -> str:
    return f"{dig(obj, 'status', 'readyReplicas', default=0)}/{dig(obj, 'spec', 'replicas', default=0)}"


def _job_status(job: Obj) -> str:
    for kind in ("Complete", "Failed"):
        if has_condition(job, kind):
            return kind
    if is_terminating(job):
        return "Terminating"
    passing = ("Suspended", "FailureTarget", "SuccessCriteriaMet")
    return next((kind for kind in passing if has_condition(job, kind)), "Running")


def _job_completions(job: Obj) -> str:
    done, parallelism = dig(job, "status", "succeeded", default=0), dig(job, "spec", "parallelism", default=0)
    wanted = dig(job, "spec", "completions", default=f"1 of {parallelism}" if parallelism > 1 else 1)
    return f"{done}/{wanted}"


def _job_duration(job: Obj, now: float) -> str:
    start, end = dig(job, "status", "startTime"), dig(job, "status", "completionTime")
    return age(start, parse_time(end) if end else now) if start else ""


def _last_schedule(cron_job: Obj, now: float) -> str:
    last = dig(cron_job, "status", "lastScheduleTime")
    return age(last, now) if last else NONE


def _controller(revision: Obj) -> str:
    owner = controller_of(revision)
    if owner is None:
        return NONE
    group = owner.get("apiVersion", "").rpartition("/")[0]
    return f"{owner.get('kind', '').lower()}{group and '.'}{group}/{owner.get('name', '')}"


def _metric(wanted: Obj, observed: Obj | None) -> str:
    kind = wanted.get("type", "")
    source = kind[:1].lower() + kind[1:]
    target, current = dig(wanted, source, "target", default={}), dig(observed, source, "current", default={})
    label = f"{dig(wanted, source, 'name')}: " if kind.endswith("Resource") else ""
    if "averageUtilization" in target:
        now = f"{current['averageUtilization']}%" if "averageUtilization" in current else UNKNOWN
        return f"{label}{now}/{target['averageUtilization']}%"
    field = "averageValue" if "averageValue" in target else "value"
    suffix = " (avg)" if field == "averageValue" and kind in ("Object", "External") else ""
    return f"{label}{current.get(field, UNKNOWN)}/{target.get(field, '<auto>')}{suffix}"


def _targets(autoscaler: Obj) -> str:
    wanted = listed(autoscaler, "spec", "metrics")
    observed = dict(enumerate(listed(autoscaler, "status", "currentMetrics")))
    shown = ", ".join(_metric(metric, observed.get(place)) for place, metric in enumerate(wanted[:2]))
    return f"{shown} + {len(wanted) - 2} more..." if len(wanted) > 2 else shown or NONE


def _reference(autoscaler: Obj) -> str:
    target = dig(autoscaler, "spec", "scaleTargetRef", default={})
    return f"{target.get('kind', '')}/{target.get('name', '')}"


_REPLICAS = [
    NAME,
    plain("Desired", "spec.replicas", 0),
    plain("Current", "status.replicas", 0),
    plain("Ready", "status.readyReplicas", 0),
    AGE,
    *_containers("spec"),
]
COLUMNS = {
    "StatefulSet": [NAME, computed("Ready", _ready), AGE, *_containers("spec")],
    "Deployment": [
        NAME,
        computed("Ready", _ready),
        plain("Up-to-date", "status.updatedReplicas", 0),
        plain("Available", "status.availableReplicas", 0),
        AGE,
        *_containers("spec"),
        _selector("spec"),
    ],
    "ReplicaSet": [*_REPLICAS, _selector("spec")],
    "ReplicationController": [
        *_REPLICAS,
        computed("Selector", lambda obj: label_list(dig(obj, "spec", "selector"))).wide(),
    ],
    "DaemonSet": [
        NAME,
        plain("Desired", "status.desiredNumberScheduled", 0),
        plain("Current", "status.currentNumberScheduled", 0),
        plain("Ready", "status.numberReady", 0),
        plain("Up-to-date", "status.updatedNumberScheduled", 0),
        plain("Available", "status.numberAvailable", 0),
        computed(
            "Node Selector", lambda obj: label_list(dig(obj, "spec", "template", "spec", "nodeSelector"))
        ),
        AGE,
        *_containers("spec"),
        _selector("spec"),
    ],
    "ControllerRevision": [NAME, computed("Controller", _controller), plain("Revision", "revision", 0), AGE],
    "Job": [
        NAME,
        computed("Status", _job_status),
        computed("Completions", _job_completions),
        Column("Duration", _job_duration),
        AGE,
        *_containers("spec"),
        _selector("spec"),
    ],
    "CronJob": [
        NAME,
        plain("Schedule", "spec.schedule"),
        plain("Timezone", "spec.timeZone", NONE),
        computed("Suspend", lambda obj: str(dig(obj, "spec", "suspend", default=UNSET)), "boolean"),
        computed("Active", lambda obj: len(listed(obj, "status", "active")), "integer"),
        Column("Last Schedule", _last_schedule),
        AGE,
        *_containers("spec", "jobTemplate", "spec"),
        _selector("spec", "jobTemplate", "spec"),
    ],
    "PodDisruptionBudget": [
        NAME,
        computed("Min Available", lambda obj: str(dig(obj, "spec", "minAvailable", default="N/A"))),
        computed("Max Unavailable", lambda obj: str(dig(obj, "spec", "maxUnavailable", default="N/A"))),
        plain("Allowed Disruptions", "status.disruptionsAllowed", 0),
        AGE,
    ],
    "Scale": [NAME, plain("Desired", "spec.replicas", 0), plain("Available", "status.replicas", 0), AGE],
    "HorizontalPodAutoscaler": [
        NAME,
        computed("Reference", _reference),
        computed("Targets", _targets),
        computed("MinPods", lambda obj: str(dig(obj, "spec", "minReplicas", default=UNSET))),
        plain("MaxPods", "spec.maxReplicas", 0),
        plain("Replicas", "status.currentReplicas", 0),
        AGE,
    ],
}
