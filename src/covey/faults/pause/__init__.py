"""The `pause` fault, which freezes the processes of pods."""
