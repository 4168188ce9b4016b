"""Faults on demand. Internal: nothing here is a stable interface."""
