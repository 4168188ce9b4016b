"""What the API server itself sets on Node objects when they are written."""

from covey.api.kinds.loader import Strategy

# A node registers with its capacity.
STRATEGY = Strategy(keeps_status_on_create=True)
