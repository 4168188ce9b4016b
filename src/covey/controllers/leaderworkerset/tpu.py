"""The TPU_* variables, which tell the hosts of a TPU slice about one another."""

from covey.api.objects import Obj, dig
from covey.controllers.leaderworkerset.group_identity import GroupIdentity

_FIRST_PORT = 8476
_BOUNDS = ("limits", "requests")


def tpu_containers(pod_spec: Obj) -> list[Obj]:
    return [
        container
        for container in (*pod_spec.get("containers", ()), *pod_spec.get("initContainers", ()))
        if any(str(dig(container, "resources", b, "google.com/tpu", default=0)) != "0" for b in _BOUNDS)
    ]


def leader_has_tpus(group: GroupIdentity) -> bool:
    return bool(tpu_containers(group.template.leader.get("spec", {})))


def tpu_env_vars(group: GroupIdentity, worker_index: int, pod_spec: Obj) -> dict[str, dict[str, str]]:
    """Returns the variables by container name. A pod that sets its own worker id or hostnames gets none.

    A slice is the group, or the pod's subgroup, less a leader that has no TPUs.
    """
    containers = tpu_containers(pod_spec)
    if not containers or {"TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES"} & _env_of(containers[0]).keys():
        return {}
    first, template = 0 if leader_has_tpus(group) else 1, group.template
    members, position = range(first, template.size), worker_index - first
    if template.subgroup_size:
        first += template.subgroup_size * (template.subgroup_of(worker_index) or 0)
        members, position = range(first, first + template.subgroup_size), position % template.subgroup_size
        containers = containers[:1]
    ports = [_env_of(c).get("TPU_PROCESS_PORT", str(_FIRST_PORT + i)) for i, c in enumerate(containers)]
    processes = [(group.host(member), port) for member in members for port in ports]
    return {
        container["name"]: {
            "TPU_WORKER_HOSTNAMES": ",".join(host for host, _ in processes),
            "TPU_WORKER_ID": str(position * len(containers) + i),
            "TPU_NAME": group.pod_name(0),
            "TPU_PROCESS_ADDRESSES": ",".join(f"{host}:{port}" for host, port in processes),
            **({} if "TPU_PROCESS_PORT" in _env_of(container) else {"TPU_PROCESS_PORT": ports[i]}),
        }
        for i, container in enumerate(containers)
    }


def _env_of(container: Obj) -> dict[str, str]:
    return {variable["name"]: variable.get("value", "") for variable in container.get("env", ())}
