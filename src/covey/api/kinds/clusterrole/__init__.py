"""The rules of the ClusterRole kind."""
