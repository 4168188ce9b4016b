"""The StatefulSet controller, and the burst gates that stand in for it on real Kubernetes."""
