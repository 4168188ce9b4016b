"""What the API server itself sets on ReplicaSet objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(initial_status={"replicas": 0})
