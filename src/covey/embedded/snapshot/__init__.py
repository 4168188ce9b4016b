"""Snapshots: a cluster's objects, volumes and flags at one instant, and new clusters made from them."""
