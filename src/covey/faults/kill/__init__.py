"""The `kill` fault, which kills the processes of pods once."""
