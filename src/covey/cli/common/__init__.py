"""Helpers of the commands: shared flags, output, and the views that are imported only when needed."""
