"""The rules of the LeaderWorkerSet kind."""
