"""Cluster DNS. Internal: nothing here is a stable interface."""
