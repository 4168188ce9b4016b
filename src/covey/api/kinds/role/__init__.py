"""The rules of the Role kind."""
