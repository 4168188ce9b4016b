"""Launches and supervises a cluster on this host, and keeps its directory and settings."""
