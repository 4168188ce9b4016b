"""Reads and writes manifest files as kubectl does."""
