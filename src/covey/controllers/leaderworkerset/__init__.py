"""The LeaderWorkerSet (LWS) controller."""
