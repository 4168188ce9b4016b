"""Tests that boot a virtual machine, because they need what a shared host cannot give them.

That is another kernel or distribution, systemd, or a changed setting of the host. They are slow, so
`make test` leaves them out: run `make test-vm`. All others with real pods go in `e2e` or `slow`.
"""
