"""One module a controller. Internal: nothing here is a stable interface."""
