"""The `partition` fault, which drops the traffic between two sets of pods."""
