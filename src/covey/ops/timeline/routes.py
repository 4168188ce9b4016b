"""The paths at which a cluster's timeline recorder answers covey's commands. They are internal."""

FLUSH = "/covey.internal/timeline/flush"
RESTART_LOOPS = "/covey.internal/timeline/restart-loops"
#: The query names a run, by the fields of `Run`.
LAST_LINES = "/covey.internal/timeline/last-lines"
