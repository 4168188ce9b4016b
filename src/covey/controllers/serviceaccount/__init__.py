"""Upstream's ServiceAccount controller and root CA publisher."""
