"""Fails a test during which a cluster's event loop did file, process or unbounded work."""
