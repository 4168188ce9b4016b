"""The Kubernetes API. Internal: nothing here is a stable interface."""
