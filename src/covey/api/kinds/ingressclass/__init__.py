"""The rules of the IngressClass kind."""
