"""The columns that `kubectl get` prints for the CronJob kind."""

from covey.api.columns import (
    AGE,
    NAME,
    NONE,
    UNSET,
    Column,
    age,
    computed_column,
    container_columns,
    field_column,
    list_at,
    selector_column,
)
from covey.api.objects import Obj, dig


def _last_schedule(cron_job: Obj, now: float) -> str:
    last = dig(cron_job, "status", "lastScheduleTime")
    return age(last, now) if last else NONE


COLUMNS = [
    NAME,
    field_column("Schedule", "spec.schedule"),
    field_column("Timezone", "spec.timeZone", NONE),
    computed_column("Suspend", lambda obj: str(dig(obj, "spec", "suspend", default=UNSET)), "boolean"),
    computed_column("Active", lambda obj: len(list_at(obj, "status", "active")), "integer"),
    Column("Last Schedule", _last_schedule),
    AGE,
    *container_columns("spec", "jobTemplate", "spec"),
    selector_column("spec", "jobTemplate", "spec"),
]
