"""The SQLite log and the watch cache. Internal: nothing here is a stable interface."""
