"""The rules of the EndpointSlice kind."""
