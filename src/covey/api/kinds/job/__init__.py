"""The rules of the Job kind."""
