"""Requests and limits of running pods: cgroups, OOM kills, resizing and usage."""
