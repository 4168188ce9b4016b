"""The rules of the PriorityClass kind."""
