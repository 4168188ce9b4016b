"""Sets up a pod's volumes and its files in /etc."""
