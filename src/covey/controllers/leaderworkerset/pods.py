"""Builds a group's pods, including everything that upstream's pod webhook adds."""

from collections.abc import Mapping

from covey.api import lws_labels
from covey.api.objects import Obj, clone, dig
from covey.api.well_known import LWS_WORKER_INDEX, SUBDOMAIN
from covey.controllers.common.sets.pod_identity import pod_with_identity
from covey.controllers.leaderworkerset.exclusive_topology import add_exclusive_affinity
from covey.controllers.leaderworkerset.group_identity import GroupIdentity, unique_key
from covey.controllers.leaderworkerset.template import SubdomainPolicy
from covey.controllers.leaderworkerset.tpu import leader_has_tpus, tpu_env_vars


def build_pod(group: GroupIdentity, worker_index: int, owner: Obj, node_selector: Mapping[str, str]) -> Obj:
    template, labels = group.template, _labels(group, worker_index)
    pod_template = clone(template.worker if worker_index else template.leader)
    spec = pod_template.setdefault("spec", {})
    _add_env_vars(spec, group, worker_index)
    if node_selector:
        spec.setdefault("nodeSelector", {}).update(node_selector)
    # Upstream's webhook reads the pod's annotations, so a pod template may ask for a topology too.
    asked = dig(pod_template, "metadata", "annotations", default={})
    if worker_index == 0 and (topology := template.exclusive or asked.get(lws_labels.EXCLUSIVE)):
        add_exclusive_affinity(spec, topology, lws_labels.GROUP_KEY, labels[lws_labels.GROUP_KEY])
    topology = template.subgroup_exclusive or asked.get(lws_labels.SUBGROUP_EXCLUSIVE)
    if topology and lws_labels.SUBGROUP_KEY in labels:
        add_exclusive_affinity(spec, topology, lws_labels.SUBGROUP_KEY, labels[lws_labels.SUBGROUP_KEY])
    return pod_with_identity(
        group.pod_name(worker_index),
        pod_template,
        owner=owner,
        subdomain=group.subdomain(worker_index),
        storage=group.storage,
        labels=labels,
        annotations=_annotations(group, worker_index),
    )


def _labels(group: GroupIdentity, worker_index: int) -> dict[str, str]:
    labels = {
        **group.group_labels(),
        LWS_WORKER_INDEX: str(worker_index),
        lws_labels.REVISION: group.revision,
        SUBDOMAIN: group.subdomain(worker_index),
    }
    if (subgroup := group.template.subgroup_of(worker_index)) is not None:
        labels[lws_labels.SUBGROUP_INDEX] = str(subgroup)
        labels[lws_labels.SUBGROUP_KEY] = unique_key(group.pod_name(0), str(subgroup))
    return labels


def _annotations(group: GroupIdentity, worker_index: int) -> dict[str, str]:
    template, leads = group.template, worker_index == 0
    has_subgroups = template.subgroup_size > 0
    candidates = (  # key, value, and whether this pod has it
        (lws_labels.SIZE, str(template.size), True),
        (lws_labels.LEADER_NAME, group.pod_name(0), not leads),
        (lws_labels.LEADER_REQUESTS_TPUS, "true", not leads and leader_has_tpus(group)),
        (
            lws_labels.SUBDOMAIN_POLICY,
            template.policy.value,
            leads and template.policy != SubdomainPolicy.SHARED,
        ),
        (lws_labels.EXCLUSIVE, template.exclusive, True),
        (lws_labels.SUBGROUP_SIZE, str(template.subgroup_size), has_subgroups),
        (lws_labels.SUBGROUP_POLICY, template.subgroup_policy, has_subgroups),
        (lws_labels.SUBGROUP_EXCLUSIVE, template.subgroup_exclusive, has_subgroups),
    )
    return {key: value for key, value, applies in candidates if applies and value}


def _add_env_vars(spec: Obj, group: GroupIdentity, worker_index: int) -> None:
    """The LWS_* variables come first, so that the user's own can refer to them.

    Of two variables with one name, upstream's webhook keeps the first, where a kubelet would use the last.
    """
    first = {
        "LWS_LEADER_ADDRESS": f"{group.host(0)}.{group.namespace}",
        "LWS_GROUP_SIZE": str(group.template.size),
        "LWS_WORKER_INDEX": str(worker_index),
    }
    last = tpu_env_vars(group, worker_index, spec)
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        variables: dict[str, Obj] = {}
        added = _env_vars(last.get(container["name"], {}))
        for variable in (*_env_vars(first), *container.get("env", ()), *added):
            variables.setdefault(variable["name"], variable)
        container["env"] = list(variables.values())


def _env_vars(values: Mapping[str, str]) -> list[Obj]:
    return [{"name": name, "value": value} for name, value in values.items()]
