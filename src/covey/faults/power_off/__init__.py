"""The `power-off` fault, which ends pods as a power cut would, and keeps them dead."""
