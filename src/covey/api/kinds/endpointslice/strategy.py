"""What the API server itself sets on EndpointSlice objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(generation_metadata="labels")
