"""The Kubernetes API server, the counterpart of kube-apiserver."""
