"""The `random` fault, which makes one fault after another, on a schedule that follows from a seed."""
