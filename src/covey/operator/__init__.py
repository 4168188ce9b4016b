"""Runs covey's controllers and its service proxy on real Kubernetes."""
