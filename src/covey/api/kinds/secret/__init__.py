"""The rules of the Secret kind."""
