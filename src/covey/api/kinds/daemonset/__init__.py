"""The rules of the DaemonSet kind."""
