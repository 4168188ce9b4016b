"""Finds where the data of a pod's claim is."""

from collections.abc import Callable
from dataclasses import dataclass

from covey.api.objects import Key, Obj, key_of, name_of
from covey.api.resources import PVCS
from covey.api.volume_binding import ownership_problem
from covey.api.volumes import directory_identity, is_bound, is_volume_of, volume_name_of
from covey.kubelet.pod.inputs import ConfigError, PodInputs


@dataclass(frozen=True, slots=True)
class ClaimSource:
    claim: Obj
    #: What the directory under claims/ is named after. None if the volume is a path of the user's.
    identity: Obj | None
    #: That path, as a pod's `hostPath` would give it.
    host_path: Obj


def claim_source(inputs: PodInputs, pod_volume: Obj, find_volume: Callable[[Key], Obj | None]) -> ClaimSource:
    """For a `persistentVolumeClaim` or an `ephemeral` volume. It raises ConfigError until that is bound."""
    wanted = pod_volume.get("persistentVolumeClaim")
    name = wanted["claimName"] if wanted else f"{name_of(inputs.pod)}-{pod_volume['name']}"
    if (claim := inputs.lookup(PVCS, name)) is None:
        raise ConfigError(f'persistentvolumeclaim "{name}" not found')
    if problem := ownership_problem(inputs.pod, claim):
        raise ConfigError(problem)
    volume = find_volume(Key("", volume_name_of(claim))) if is_bound(claim) else None
    if volume is None or not is_volume_of(volume, claim):
        raise ConfigError(f"error processing PVC {key_of(claim)}: PVC is not bound")
    spec = volume["spec"]
    host_path = (
        {"path": spec["local"]["path"], "type": "Directory"} if "local" in spec else spec.get("hostPath")
    )
    return ClaimSource(claim, directory_identity(volume), host_path or {})
