"""Gives pods the host's GPUs, as upstream's device manager does with NVIDIA's device plugin."""
