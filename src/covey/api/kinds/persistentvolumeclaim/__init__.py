"""The rules of the PersistentVolumeClaim kind."""
