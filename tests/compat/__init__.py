"""What a release promises: programs written against it run unchanged, and what it stored opens whole."""

#: Oldest first. Each has a folder here.
RELEASES = ("0b619be", "8c4878a")
