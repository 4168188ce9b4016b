"""Moves the wall clock of processes, by patching each one's copy of the vDSO as its program starts."""
