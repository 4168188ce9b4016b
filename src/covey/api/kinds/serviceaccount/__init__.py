"""The rules of the ServiceAccount kind."""
