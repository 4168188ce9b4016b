"""Startup, readiness and liveness probes: when they run (`timing`) and what they do (`handlers`)."""
