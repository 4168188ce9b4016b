"""Wiring and supervision. Internal: nothing here is a stable interface."""
