"""What the API server itself sets on Deployment objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(generation_metadata="annotations")
