"""Serves logs, exec, attach and port-forward, like upstream's pkg/kubelet/server."""
