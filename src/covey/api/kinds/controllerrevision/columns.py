"""The columns that `kubectl get` prints for the ControllerRevision kind."""

from covey.api.columns import AGE, NAME, NONE, computed_column, field_column
from covey.api.objects import Obj, controller_of


def _controller(revision: Obj) -> str:
    owner = controller_of(revision)
    if owner is None:
        return NONE
    group = owner.get("apiVersion", "").rpartition("/")[0]
    return f"{owner.get('kind', '').lower()}{group and '.'}{group}/{owner.get('name', '')}"


COLUMNS = [NAME, computed_column("Controller", _controller), field_column("Revision", "revision", 0), AGE]
