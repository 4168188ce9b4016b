"""What the API server itself sets on Service objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(initial_status={"loadBalancer": {}})
