"""What a user does to a running cluster. Internal: nothing here is a stable interface."""
