"""The rules of the CSIDriver kind."""
