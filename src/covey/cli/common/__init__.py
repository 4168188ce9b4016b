"""Code that is not itself a command: shared flags, output, and the views that commands import late."""
