"""The commands. Internal: nothing here is a stable interface."""
