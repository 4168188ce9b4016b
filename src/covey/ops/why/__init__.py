"""Explains what an object is waiting for, as a tree of causes."""
