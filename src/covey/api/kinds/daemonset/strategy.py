"""What the API server itself sets on DaemonSet objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(
    initial_status=dict.fromkeys(
        ("currentNumberScheduled", "numberMisscheduled", "desiredNumberScheduled", "numberReady"), 0
    )
)
