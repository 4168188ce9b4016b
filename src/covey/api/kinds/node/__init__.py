"""The rules of the Node kind."""
