"""The `kill` fault, which kills the processes of pods, and may keep them dead."""
