"""The rules of the Service kind."""
