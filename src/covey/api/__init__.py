"""Kubernetes objects as plain values: their kinds, decoding, defaults and validation. Does no I/O."""
