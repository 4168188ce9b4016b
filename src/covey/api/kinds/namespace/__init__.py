"""The rules of the Namespace kind."""
