"""The `disk` fault, which fills, slows or breaks the claims of pods."""
