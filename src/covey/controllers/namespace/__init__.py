"""The namespace controller, which deletes the contents of a terminating namespace."""
