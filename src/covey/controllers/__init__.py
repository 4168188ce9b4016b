"""The controllers: a package for each, with its shell in `controller.py` beside its pure planners."""
