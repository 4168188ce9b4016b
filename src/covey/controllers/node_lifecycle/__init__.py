"""Upstream's taint eviction controller, and the part of its PodGC that handles deleted nodes."""
