"""The rules of the Deployment kind."""
