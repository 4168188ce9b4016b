"""The columns that `kubectl get` prints for the CSIDriver kind."""

from covey.api.columns import AGE, NAME, UNSET, computed, joined, listed, plain
from covey.api.objects import Obj


def _audiences(driver: Obj) -> str:
    return joined((request.get("audience", "") for request in listed(driver, "spec", "tokenRequests")), UNSET)


COLUMNS = [
    NAME,
    plain("AttachRequired", "spec.attachRequired", True),
    plain("PodInfoOnMount", "spec.podInfoOnMount", False),
    plain("StorageCapacity", "spec.storageCapacity", False),
    computed("TokenRequests", _audiences),
    plain("RequiresRepublish", "spec.requiresRepublish", False),
    computed("Modes", lambda obj: joined(listed(obj, "spec", "volumeLifecycleModes"))),
    AGE,
]
