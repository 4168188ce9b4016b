"""The rules of the ResourceQuota kind."""
