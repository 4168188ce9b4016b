"""A FUSE filesystem over a directory, which can lose unsynced changes, fill up, stall and fail.

A *user* here is a pod that mounts the filesystem, not a uid. Each can lose power without the others.
"""
