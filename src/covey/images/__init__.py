"""Pulls, loads, caches and unpacks OCI images, as containerd does for a kubelet."""
