"""The fields that the operator caches. It patches or deletes these kinds, and never updates one whole.

LeaderWorkerSets, DisaggregatedSets and their scalers are cached whole, since their status is updated.
"""

from collections.abc import Mapping

from covey.api import lws_labels
from covey.api.objects import Obj, controller_of
from covey.api.resources import CONTROLLER_REVISIONS, NODES, PODS, PVCS, SERVICES, STATEFUL_SETS, Resource
from covey.api.verbs import Transform
from covey.api.well_known import BURST, BURST_ALPHA
from covey.controllers.leaderworkerset.template import size_variable
from covey.reconcile.trimming import IDENTITY, Trim, each, fields, keys, shared, whole


def _object(metadata: Mapping[str, Trim], **rest: Trim) -> Transform:
    # A patch replaces the list of owners, so each is kept whole.
    common = {**IDENTITY, "deletionTimestamp": whole, "ownerReferences": shared}
    return fields(apiVersion=shared, kind=shared, metadata=fields(**common, **metadata), **rest)


def _conditions(conditions: list[Obj]) -> list[Obj]:
    return [_condition(found) for found in conditions if found["type"] in ("Ready", "PodScheduled")]


def _group_size(containers: list[Obj]) -> list[Obj]:
    variable = size_variable(containers)
    return [{"env": [shared(variable)]}] if variable else []


def _revision(revision: Obj) -> Obj:
    """The templates of StatefulSets and DaemonSets are never read."""
    trimmed, owner = _revision_fields(revision), controller_of(revision)
    if owner and owner["apiVersion"] == STATEFUL_SETS.api_version:
        trimmed["data"] = {}
    return trimmed


def _stateful_set(stateful_set: Obj) -> Obj:
    """Lifting gates takes no template: the set's own controller builds the pods and names their revision."""
    trimmed = _stateful_set_fields(stateful_set)
    trimmed["spec"]["template"] = {}
    return trimmed


_condition = fields(type=shared, status=shared, reason=shared, lastTransitionTime=whole)
_state = fields(waiting=fields(reason=shared), terminated=fields(exitCode=whole))
_containers = each(fields(name=shared, restartCount=whole, state=_state, lastState=_state))
_revision_fields = _object(
    {"labels": shared, "annotations": keys(lws_labels.REACHED, lws_labels.ROLLING_OUT)},
    revision=whole,
    data=whole,
)
_stateful_set_fields = _object(
    {"annotations": keys(BURST, BURST_ALPHA)},
    spec=fields(
        replicas=whole,
        ordinals=whole,
        selector=shared,
        podManagementPolicy=shared,
        updateStrategy=shared,
        minReadySeconds=whole,
    ),
    status=fields(updateRevision=whole),
)

TRANSFORMS: Mapping[Resource, Transform] = {
    PODS: _object(
        {
            "creationTimestamp": whole,
            "labels": shared,
            "annotations": keys(lws_labels.SIZE, lws_labels.ASSEMBLED),
        },
        spec=fields(nodeName=whole, subdomain=shared, schedulingGates=shared, containers=_group_size),
        status=fields(
            phase=shared,
            conditions=_conditions,
            initContainerStatuses=_containers,
            containerStatuses=_containers,
        ),
    ),
    NODES: _object({"labels": shared}),
    PVCS: _object({}),
    SERVICES: _object(
        {"labels": shared}, spec=fields(clusterIP=shared, selector=shared, publishNotReadyAddresses=whole)
    ),
    CONTROLLER_REVISIONS: _revision,
    STATEFUL_SETS: _stateful_set,
}
