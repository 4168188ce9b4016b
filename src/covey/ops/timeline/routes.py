"""The paths at which a cluster's timeline recorder answers covey's commands. Each takes a POST."""

FLUSH = "/covey.internal/timeline/flush"
RESTART_LOOPS = "/covey.internal/timeline/restart-loops"
#: The body names a run by `uid`, `container` and `restart_count`.
LAST_LINES = "/covey.internal/timeline/last-lines"
