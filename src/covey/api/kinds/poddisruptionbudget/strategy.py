"""What the API server itself sets on PodDisruptionBudget objects when they are written."""

from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(
    initial_status=dict.fromkeys(
        ("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"), 0
    )
)
