"""The columns that `kubectl get` prints for the CronJob kind."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    UNSET,
    Column,
    age,
    computed,
    container_columns,
    listed,
    plain,
    selector_column,
)
from covey.api.objects import Obj, dig


def _last_schedule(cron_job: Obj, now: float) -> str:
    last = dig(cron_job, "status", "lastScheduleTime")
    return age(last, now) if last else NONE


COLUMNS = [
    NAME,
    plain("Schedule", "spec.schedule"),
    plain("Timezone", "spec.timeZone", NONE),
    computed("Suspend", lambda obj: str(dig(obj, "spec", "suspend", default=UNSET)), "boolean"),
    computed("Active", lambda obj: len(listed(obj, "status", "active")), "integer"),
    Column("Last Schedule", _last_schedule),
    AGE,
    *container_columns("spec", "jobTemplate", "spec"),
    selector_column("spec", "jobTemplate", "spec"),
]
