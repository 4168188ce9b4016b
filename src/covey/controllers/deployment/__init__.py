"""The Deployment controller, which moves pods from old ReplicaSets to the newest."""
