"""The TPU_* variables, which tell the hosts of a TPU slice about one another."""

from functools import lru_cache

from covey.api.kinds.leaderworkerset.tpu import tpu_containers
from covey.api.objects import Obj
from covey.controllers.leaderworkerset.group_identity import GroupIdentity

_FIRST_PORT = 8476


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
        # Without the leader, slices are counted from worker 1, whatever the subgroup label says.
        index = position // template.subgroup_size if first else template.subgroup_of(worker_index) or 0
        first += template.subgroup_size * index
        members, position = range(first, first + template.subgroup_size), position % template.subgroup_size
        containers = containers[:1]
    ports = [_env_of(c).get("TPU_PROCESS_PORT", str(_FIRST_PORT + i)) for i, c in enumerate(containers)]
    hostnames, addresses = _slice(group.host(0), group.pod_name(0), group.subdomain(1), members, tuple(ports))
    return {
        container["name"]: {
            "TPU_WORKER_HOSTNAMES": hostnames,
            "TPU_WORKER_ID": str(position * len(containers) + i),
            "TPU_NAME": group.pod_name(0),
            "TPU_PROCESS_ADDRESSES": addresses,
            **({} if "TPU_PROCESS_PORT" in _env_of(container) else {"TPU_PROCESS_PORT": ports[i]}),
        }
        for i, container in enumerate(containers)
    }


@lru_cache(maxsize=4)  # each pod of a slice lists all the others
def _slice(
    leader_host: str, leader: str, subdomain: str, members: range, ports: tuple[str, ...]
) -> tuple[str, str]:
    """Returns the hostnames and the addresses of a slice's processes."""
    hosts = [f"{leader}-{member}.{subdomain}" if member else leader_host for member in members]
    return (
        ",".join(host for host in hosts for _ in ports),
        ",".join(f"{host}:{port}" for host in hosts for port in ports),
    )


def _env_of(container: Obj) -> dict[str, str]:
    """Of two variables with one name, the first counts."""
    return {variable["name"]: variable.get("value", "") for variable in reversed(container.get("env", ()))}
