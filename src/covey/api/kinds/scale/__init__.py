"""The rules of the Scale kind."""
