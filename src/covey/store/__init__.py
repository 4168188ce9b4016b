"""Storage for the API server: a SQLite log in place of etcd, and the watch cache."""
