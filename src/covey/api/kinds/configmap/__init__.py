"""The rules of the ConfigMap kind."""
