"""The rules of the PersistentVolume kind."""
