"""Fault injection: a folder for each kind of fault, listed in kinds.py, and the agent that enforces them."""
