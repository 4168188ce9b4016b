"""The record of what happened in a cluster, and the page that shows it."""
