"""`covey.Cluster` and the pytest plugin, for users' own tests."""
