"""The rules of the Ingress kind."""
