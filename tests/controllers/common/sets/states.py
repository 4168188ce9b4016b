"""Describes a set in a short string, with one letter for each ordinal.

A available   u unready   x cannot run   . absent
O and o are A and u, built from an older template.
"""

from covey.controllers.common.sets.members import MemberStates
from covey.controllers.common.sets.ordinals import Ordinals
from covey.controllers.statefulset.spec import StatefulSet
from tests.support.set_manifests import statefulset

ORDERED = "OrderedReady"


PARALLEL = "Parallel"


def parse_states(text):
    def where(letters):
        return Ordinals.of(i for i, letter in enumerate(text) if letter in letters)

    ready = where("AO")
    return MemberStates(
        where("AuxOo"), updated=where("Aux"), ready=ready, available=ready, stalled=where("x")
    )


def spec_for(pods, policy, burst=None, **rollout):
    strategy = {"rollingUpdate": {field: value for field, value in rollout.items() if value is not None}}
    obj = statefulset(replicas=len(pods), burst=burst, podManagementPolicy=policy, updateStrategy=strategy)
    return StatefulSet.read(obj)
