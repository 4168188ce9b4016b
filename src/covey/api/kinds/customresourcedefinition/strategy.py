"""Keeps covey's own definitions of DisaggregatedSet and its scaler when a user applies upstream's."""

from covey.api.kinds.loader import Strategy
from covey.api.objects import Obj, name_of
from covey.api.resources import DISAGGREGATED_SETS, ROLE_SCALERS


def _prepare_for_update(new: Obj, old: Obj) -> Obj:
    """A refusal would break the set-ups that install these, as they must on Kubernetes."""
    return {**new, "spec": old["spec"]} if name_of(old) in (DISAGGREGATED_SETS.id, ROLE_SCALERS.id) else new


STRATEGY = Strategy(prepare_for_update=_prepare_for_update)
