"""The columns that `kubectl get` prints for the IngressClass kind."""

from covey.api.columns import AGE, NAME, NONE, computed_column, field_column
from covey.api.objects import Obj, dig


def _class_parameters(ingress_class: Obj) -> str:
    found = dig(ingress_class, "spec", "parameters")
    if not found:
        return NONE
    group = f".{found['apiGroup']}" if "apiGroup" in found else ""
    return f"{found.get('kind', '')}{group}/{found.get('name', '')}"


COLUMNS = [
    NAME,
    field_column("Controller", "spec.controller"),
    computed_column("Parameters", _class_parameters),
    AGE,
]
