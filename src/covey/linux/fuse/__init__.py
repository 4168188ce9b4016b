"""A FUSE filesystem over a directory, which can lose unsynced changes, fill up, stall and fail."""
