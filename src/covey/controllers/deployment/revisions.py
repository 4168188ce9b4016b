"""A Deployment's ReplicaSets are its history: one for each template, numbered by an annotation."""

import hashlib
from fractions import Fraction

import orjson

from covey.api.objects import Obj, annotations_of, dig, name_of, namespace_of, owner_reference, with_metadata
from covey.api.quantities import parse_count
from covey.api.well_known import LAST_APPLIED
from covey.controllers.deployment.rollout import ReplicaCounts, RolloutLimits

TEMPLATE_HASH = "pod-template-hash"
REVISION = "deployment.kubernetes.io/revision"
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
_MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"
_HISTORY = "deployment.kubernetes.io/revision-history"
_NOT_COPIED = {LAST_APPLIED, REVISION, DESIRED_REPLICAS, _MAX_REPLICAS, _HISTORY}
_MAX_HISTORY = 200
_NO_VOWELS = str.maketrans("0123456789abcdef", "bcdfghjk2456789x")


def revision_of(replica_set: Obj) -> int:
    return parse_count(annotations_of(replica_set).get(REVISION, "")) or 0


def proportion_of(replica_set: Obj, total: int) -> Fraction:
    """Returns the set's size as a fraction of its `max-replicas`, which survives an interrupted scaling."""
    allowed = parse_count(annotations_of(replica_set).get(_MAX_REPLICAS, ""))
    return Fraction(ReplicaCounts.of(replica_set).wanted, allowed or total or 1)


def _template_without_hash(owner: Obj) -> Obj:
    template = owner["spec"]["template"]
    metadata = template.get("metadata") or {}
    labels = {key: value for key, value in (metadata.get("labels") or {}).items() if key != TEMPLATE_HASH}
    rest = {field: value for field, value in metadata.items() if value}
    return {**template, "metadata": {**rest, "labels": labels}}


def has_current_template(replica_set: Obj, deployment: Obj) -> bool:
    return _template_without_hash(replica_set) == _template_without_hash(deployment)


def new_replica_set(deployment: Obj) -> Obj:
    """An empty ReplicaSet for the Deployment's template, named the same on every pass."""
    template, selector = _template_without_hash(deployment), deployment["spec"]["selector"]
    identity = [template, dig(deployment, "status", "collisionCount", default=0)]
    digest = hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).hexdigest()
    suffix = digest[:10].translate(_NO_VOWELS)
    labels = {**template["metadata"]["labels"], TEMPLATE_HASH: suffix}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {
            "name": f"{name_of(deployment)[:242].rstrip('.')}-{suffix}",
            "namespace": namespace_of(deployment),
            "labels": labels,
            "ownerReferences": [owner_reference(deployment)],
        },
        "spec": {
            "replicas": 0,
            "selector": {
                **selector,
                "matchLabels": {**selector.get("matchLabels", {}), TEMPLATE_HASH: suffix},
            },
            "template": with_metadata(template, labels=labels),
        },
    }


def as_newest_revision(replica_set: Obj, deployment: Obj, number: int) -> Obj:
    """Returns the ReplicaSet with this revision number and the fields it inherits from the Deployment."""
    own = annotations_of(replica_set)
    annotations = {**own, **{k: v for k, v in annotations_of(deployment).items() if k not in _NOT_COPIED}}
    if (before := revision_of(replica_set)) < number:
        annotations[REVISION] = str(number)
        if before:
            history = [*filter(None, own.get(_HISTORY, "").split(",")), str(before)]
            annotations[_HISTORY] = ",".join(history[-_MAX_HISTORY:])
    spec = {field: value for field, value in replica_set["spec"].items() if field != "minReadySeconds"}
    if seconds := deployment["spec"].get("minReadySeconds"):
        spec["minReadySeconds"] = seconds
    return {**with_metadata(replica_set, annotations=annotations), "spec": spec}


def resized(replica_set: Obj, replicas: int, limits: RolloutLimits) -> Obj:
    """Returns the ReplicaSet at a new size, with the annotations by which a later scaling is detected."""
    if (
        not replicas
        and not replica_set["spec"].get("replicas", 1)
        and DESIRED_REPLICAS in annotations_of(replica_set)
    ):
        return replica_set
    annotations = {
        **annotations_of(replica_set),
        DESIRED_REPLICAS: str(limits.replicas),
        _MAX_REPLICAS: str(limits.max_replicas),
    }
    spec = {**replica_set["spec"], "replicas": replicas}
    return {**with_metadata(replica_set, annotations=annotations), "spec": spec}
