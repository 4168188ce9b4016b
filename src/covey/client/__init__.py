"""The `Client` interface to a Kubernetes API, and its implementation over HTTP."""
