"""Labels and fields seen alike, as things that objects and watchers are indexed by."""

from typing import NamedTuple

from covey.api.objects import Obj, labels_of
from covey.api.selectors import Op, Scope, field_value


class Axis(NamedTuple):
    is_label: bool
    name: str

    def read(self, obj: Obj) -> str | None:
        """None for a missing label."""
        return labels_of(obj).get(self.name) if self.is_label else field_value(obj, self.name)


NAME = Axis(False, "metadata.name")
NAMESPACE = Axis(False, "metadata.namespace")


class Constraint(NamedTuple):
    """The value on the axis is among `values` or, where not `among`, none of them."""

    axis: Axis
    among: bool
    values: tuple[str | None, ...]


def constraints_of(scope: Scope) -> list[Constraint]:
    """What every object in the scope meets, the likeliest to be narrow first."""
    found = [Constraint(Axis(False, t.field), t.equal, (t.value,)) for t in scope.fields.terms]
    for key, op, values in scope.labels.requirements:
        if op is Op.IN or op is Op.NOT_IN:
            found.append(Constraint(Axis(True, key), op is Op.IN, values))
        else:
            found.append(Constraint(Axis(True, key), op is Op.ABSENT, (None,)))
    return sorted(found, key=lambda c: (not c.among or None in c.values, c.axis != NAME))
