"""What the API server itself sets on HorizontalPodAutoscaler objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(initial_status={"desiredReplicas": 0})
