"""How the API says that a cluster runs under --no-network-policy. `route` and `why` see nothing else."""

from covey.api.objects import Key

#: The namespace that then carries the annotation.
MARKED_NAMESPACE = Key("", "kube-system")
NOT_ENFORCED = "covey.internal/no-network-policy"
