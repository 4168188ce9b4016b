"""The rules of the RuntimeClass kind."""
