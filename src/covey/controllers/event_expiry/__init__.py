"""Deletes old Events, which upstream leaves to a TTL in etcd."""
