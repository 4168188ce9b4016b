"""The rules of the StorageClass kind."""
