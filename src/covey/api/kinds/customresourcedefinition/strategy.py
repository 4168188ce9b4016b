"""What the server sets when a CustomResourceDefinition is written."""

from covey.api.crds import keeps_its_spec
from covey.api.kinds.loader import Strategy

STRATEGY = Strategy(
    prepare_for_update=lambda new, old: {**new, "spec": old["spec"]} if keeps_its_spec(old) else new
)
