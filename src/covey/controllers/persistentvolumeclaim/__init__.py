"""Upstream's volume binder and PVC protection controller, for claims that are directories."""
