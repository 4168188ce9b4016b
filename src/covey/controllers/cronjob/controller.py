"""Watches CronJobs and their Jobs, and runs the planner."""

from covey.api.resources import CRON_JOBS, JOBS
from covey.controllers.common.owner_controller import OwnerController
from covey.controllers.cronjob.planner import plan_cron_job
from covey.reconcile.context import Context


class CronJobController(OwnerController):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "cronjob-controller", CRON_JOBS, JOBS, plan_cron_job)
