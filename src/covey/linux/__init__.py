"""Namespaces, links and processes. Internal: nothing here is a stable interface."""
