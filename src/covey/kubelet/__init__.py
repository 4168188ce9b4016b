"""The node agent, which runs pods. Internal: nothing here is a stable interface."""
