"""How everything else reaches the API. Internal: nothing here is a stable interface."""
