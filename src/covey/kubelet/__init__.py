"""The kubelet: runs the pods that are bound to the cluster's virtual nodes, and reports their status."""
