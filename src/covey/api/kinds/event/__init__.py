"""The rules of the Event kind."""
