"""What controllers are built from. Internal: nothing here is a stable interface."""
