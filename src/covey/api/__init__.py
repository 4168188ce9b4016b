"""Kubernetes objects as plain values. Internal: nothing here is a stable interface."""
