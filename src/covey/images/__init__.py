"""OCI images. Internal: nothing here is a stable interface."""
