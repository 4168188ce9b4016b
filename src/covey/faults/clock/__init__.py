"""The `clock` fault, which moves the wall clock of pods."""
