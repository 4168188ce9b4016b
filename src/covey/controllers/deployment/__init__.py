"""A Deployment moves pods from old ReplicaSets to the one that has its template."""
