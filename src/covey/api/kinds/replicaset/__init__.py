"""The rules of the ReplicaSet kind."""
