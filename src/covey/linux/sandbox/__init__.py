"""The container runtime: runs one container's processes in their own namespaces."""
