"""Decisions, as pure functions. Internal: nothing here is a stable interface."""
