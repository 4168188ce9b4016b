"""Tests that boot a virtual machine, because they need what a shared host cannot give them.

That is another kernel or distribution, a changed setting of the host, a reboot or a loss of power. They
are slow, so `make test` leaves them out: run `pytest tests/vm`. All others with real pods go in `e2e`.
"""
