"""The EndpointSlice, EndpointSlice mirroring and Endpoints controllers."""
