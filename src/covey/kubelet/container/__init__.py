"""Starts, restarts and stops one container, like upstream's pkg/kubelet/kuberuntime."""
