"""The rules of the Pod kind."""
