"""The rules of the NetworkPolicy kind."""
