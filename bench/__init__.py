"""Benchmarks: `python -m bench [NAME...]`. docs/performance.md gives the method."""
