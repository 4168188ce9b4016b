"""Which node a pod goes to, or why there is none."""
