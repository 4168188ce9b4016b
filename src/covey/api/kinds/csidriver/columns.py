"""The columns that `kubectl get` prints for the CSIDriver kind."""

from covey.api.columns import AGE, NAME, UNSET, computed_column, field_column, join_commas, list_at
from covey.api.objects import Obj


def _audiences(driver: Obj) -> str:
    return join_commas(
        (request.get("audience", "") for request in list_at(driver, "spec", "tokenRequests")), UNSET
    )


COLUMNS = [
    NAME,
    field_column("AttachRequired", "spec.attachRequired", True),
    field_column("PodInfoOnMount", "spec.podInfoOnMount", False),
    field_column("StorageCapacity", "spec.storageCapacity", False),
    computed_column("TokenRequests", _audiences),
    field_column("RequiresRepublish", "spec.requiresRepublish", False),
    computed_column("Modes", lambda obj: join_commas(list_at(obj, "spec", "volumeLifecycleModes"))),
    AGE,
]
