"""The worker that runs one pod, and the status that is reported for it."""
