"""The rules of the Endpoints kind."""
