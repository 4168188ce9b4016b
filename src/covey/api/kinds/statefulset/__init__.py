"""The rules of the StatefulSet kind."""
