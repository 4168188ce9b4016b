"""The rules of the Lease kind."""
