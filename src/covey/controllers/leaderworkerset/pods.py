"""A group's pods, built whole: there is no webhook to finish them."""

from collections.abc import Mapping

from covey.api import lws_keys
from covey.api.names import LWS_WORKER_INDEX, SUBDOMAIN
from covey.api.objects import Obj, clone
from covey.controllers.common.sets.pod_identity import named_pod
from covey.controllers.leaderworkerset.group_identity import Blueprint, unique_key
from covey.controllers.leaderworkerset.template import SubdomainPolicy
from covey.controllers.leaderworkerset.tpu import leader_has_tpus, tpu_variables

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def build_pod(group: Blueprint, worker_index: int, owner: Obj, node_selector: Mapping[str, str]) -> Obj:
    template, labels = group.template, _labels(group, worker_index)
    pod_template = clone(template.worker if worker_index else template.leader)
    spec = pod_template.setdefault("spec", {})
    _add_variables(spec, group, worker_index)
    if node_selector:
        spec.setdefault("nodeSelector", {}).update(node_selector)
    if template.exclusive and worker_index == 0:
        _add_exclusivity(spec, template.exclusive, lws_keys.GROUP_KEY, labels[lws_keys.GROUP_KEY])
    if template.subgroup_exclusive and lws_keys.SUBGROUP_KEY in labels:
        _add_exclusivity(
            spec, template.subgroup_exclusive, lws_keys.SUBGROUP_KEY, labels[lws_keys.SUBGROUP_KEY]
        )
    return named_pod(
        group.pod_name(worker_index),
        pod_template,
        owner=owner,
        subdomain=group.subdomain(worker_index),
        storage=group.storage,
        labels=labels,
        annotations=_annotations(group, worker_index),
    )


def _labels(group: Blueprint, worker_index: int) -> dict[str, str]:
    labels = {
        **group.group_labels(),
        LWS_WORKER_INDEX: str(worker_index),
        lws_keys.REVISION: group.revision,
        SUBDOMAIN: group.subdomain(worker_index),
    }
    if (subgroup := group.template.subgroup_of(worker_index)) is not None:
        labels[lws_keys.SUBGROUP_INDEX] = str(subgroup)
        labels[lws_keys.SUBGROUP_KEY] = unique_key(group.pod_name(0), str(subgroup))
    return labels


def _annotations(group: Blueprint, worker_index: int) -> dict[str, str]:
    template, leads = group.template, worker_index == 0
    has_subgroups = template.subgroup_size > 0
    candidates = (  # key, value, and whether this pod has it
        (lws_keys.SIZE, str(template.size), True),
        (lws_keys.LEADER_NAME, group.pod_name(0), not leads),
        (lws_keys.LEADER_REQUESTS_TPUS, "true", not leads and leader_has_tpus(group)),
        (
            lws_keys.SUBDOMAIN_POLICY,
            template.policy.value,
            leads and template.policy != SubdomainPolicy.SHARED,
        ),
        (lws_keys.EXCLUSIVE, template.exclusive, True),
        (lws_keys.SUBGROUP_SIZE, str(template.subgroup_size), has_subgroups),
        (lws_keys.SUBGROUP_POLICY, template.subgroup_policy, has_subgroups and leads),
        (lws_keys.SUBGROUP_EXCLUSIVE, template.subgroup_exclusive, has_subgroups),
    )
    return {key: value for key, value, applies in candidates if applies and value}


def _add_variables(spec: Obj, group: Blueprint, worker_index: int) -> None:
    """The LWS_* variables come first, so that the user's own can refer to them."""
    first = {
        "LWS_LEADER_ADDRESS": f"{group.host(0)}.{group.namespace}",
        "LWS_GROUP_SIZE": str(group.template.size),
        "LWS_WORKER_INDEX": str(worker_index),
    }
    last = tpu_variables(group, worker_index, spec)
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        given = [variable for variable in container.get("env", ()) if variable["name"] not in first]
        container["env"] = [*_variables(first), *given, *_variables(last.get(container["name"], {}))]


def _variables(values: Mapping[str, str]) -> list[Obj]:
    return [{"name": name, "value": value} for name, value in values.items()]


def _add_exclusivity(spec: Obj, topology: str, label: str, value: str) -> None:
    """Join the pods that have this value of the label, and shun those that have another."""
    ours = [{"key": label, "operator": "In", "values": [value]}]
    theirs = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [value]}]
    for kind, expressions in (("podAffinity", ours), ("podAntiAffinity", theirs)):
        terms = spec.setdefault("affinity", {}).setdefault(kind, {}).setdefault(_REQUIRED, [])
        terms.append({"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology})
