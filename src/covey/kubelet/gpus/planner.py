"""Decides which CDI devices are whole GPUs, and which of a pod's GPUs each of its containers gets."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os.path import basename

from covey.api.objects import Obj
from covey.api.pod_resources import amount_of
from covey.api.pods import is_sidecar
from covey.api.well_known import GPU
from covey.kubelet.gpus.cdi import Device, Edits, SpecError, merge, parse_devices
from covey.kubelet.node_status import HostGpus

_GPU_NODE = re.compile(r"/dev/nvidia\d+")
#: A MIG device's name under each of nvidia-ctk's strategies: 0:1, mig0:1 or MIG-UUID.
_MIG_NAME = re.compile(r"(mig)?\d+:\d+|MIG-.*")
_NVIDIA_HOOKS = ("nvidia-cdi-hook", "nvidia-ctk")


@dataclass(frozen=True, slots=True)
class Gpu:
    #: The host's path of a device node that only this GPU has. It identifies the GPU, whatever its names.
    node: str
    device: Device


@dataclass(frozen=True, slots=True)
class Inventory:
    """It has neither GPUs nor problems on a host with no specification."""

    gpus: tuple[Gpu, ...] = ()
    #: Each starts with the file that it is about.
    problems: tuple[str, ...] = ()

    @property
    def files(self) -> str:
        return " and ".join(sorted({gpu.device.file for gpu in self.gpus}))

    def summary(self) -> HostGpus | None:
        count, problems = len(self.gpus), "; ".join(self.problems)
        if not count:
            return HostGpus(0, f"The host's GPUs cannot be used: {problems}") if problems else None
        message = f"All nodes share the host's {count_gpus(count)}, from {self.files}"
        return HostGpus(count, f"{message}. Left out: {problems}" if problems else message)


def count_gpus(count: int) -> str:
    return f"{count} GPU{'' if count == 1 else 's'}"


def take_inventory(directories: Sequence[Mapping[str, bytes]]) -> Inventory:
    """Takes each directory's files by path. A later directory wins, and a broken file spoils no other."""
    devices: dict[str, Device] = {}
    problems: list[str] = []
    for files in directories:
        found = _devices_in(files, problems)
        devices = found | {name: device for name, device in devices.items() if name not in found}
    gpus = _whole_gpus(list(devices.values()))
    if devices and not gpus:
        file = next(iter(devices.values())).file
        problems.append(f"{file}: none of its devices is one whole GPU, and covey gives out no MIG devices")
    return Inventory(tuple(gpus), tuple(problems))


def _devices_in(files: Mapping[str, bytes], problems: list[str]) -> dict[str, Device]:
    """As in CDI, a name that one directory defines twice is an error. Here the first file keeps it."""
    found: dict[str, Device] = {}
    for file, data in sorted(files.items()):
        try:
            own: dict[str, Device] = {}
            for device in parse_devices(data, file, GPU):
                if other := own.get(device.name) or found.get(device.name):
                    raise SpecError(f"the device {device.name} is already defined in {other.file}")
                own[device.name] = device
            found |= own
        except SpecError as error:
            problems.append(f"{file}: {error}")
    return found


def _whole_gpus(devices: Sequence[Device]) -> list[Gpu]:
    """Devices with the same nodes are one GPU, and the first of them stands for it."""
    # Under WSL, `all` is the only name.
    named = [device for device in devices if device.name != "all"] or devices
    # A GPU that is split into MIG devices runs nothing as a whole.
    split = {node for device in named if _MIG_NAME.fullmatch(device.name) for node in _nodes(device)}
    by_nodes: dict[frozenset[str], Device] = {}
    for device in named:
        if (nodes := _nodes(device)) and split.isdisjoint(nodes) and len(_gpu_nodes(device)) <= 1:
            by_nodes.setdefault(nodes, device)
    single = {nodes: d for nodes, d in by_nodes.items() if not any(other < nodes for other in by_nodes)}
    users = Counter(node for nodes in single for node in nodes)
    return [
        Gpu(min(own), device)
        for nodes, device in single.items()
        if (own := [node for node in nodes if users[node] == 1])
    ]


def _gpu_nodes(device: Device) -> frozenset[str]:
    return frozenset(n.host_path for n in device.edits.device_nodes if _GPU_NODE.fullmatch(n.path))


def _nodes(device: Device) -> frozenset[str]:
    """What tells one GPU from another. Under WSL and on Tegra there is no /dev/nvidiaN."""
    return _gpu_nodes(device) or frozenset(node.host_path for node in device.edits.device_nodes)


def host_paths(gpu: Gpu) -> list[str]:
    """The files that must exist for a container to get this GPU."""
    edits = edits_for([gpu])
    programs = [hook.path for hook in edits.hooks if hook.stage != "startContainer"]  # that one runs inside
    return [*(each.host_path for each in (*edits.device_nodes, *edits.mounts)), *programs]


def assign(spec: Obj, gpus: Sequence[Gpu]) -> dict[str, Sequence[Gpu]]:
    """Divides a pod's GPUs among the containers that ask for some, by name.

    As under upstream's device manager, those of an init container go on to the containers after it.
    """
    inits = [(container, is_sidecar(container)) for container in spec.get("initContainers", ())]
    assigned, taken = {}, 0
    for container, keeps in (*inits, *((container, True) for container in spec["containers"])):
        if count := amount_of(container, "limits", GPU):
            assigned[container["name"]] = gpus[taken : taken + count]
            taken += count if keeps else 0
    return assigned


def edits_for(gpus: Sequence[Gpu]) -> Edits:
    return merge(*(gpu.device.common for gpu in gpus), *(gpu.device.edits for gpu in gpus))


def for_host_image(edits: Edits) -> Edits:
    """NVIDIA's hooks write the driver's links and library cache in an image. The host has those already."""
    return replace(edits, hooks=tuple(h for h in edits.hooks if basename(h.path) not in _NVIDIA_HOOKS))


def shortage(wanted: int, total: int, holders: Iterable[str]) -> str:
    """Says why a pod that has a node cannot have its GPUs yet."""
    held = " and ".join(sorted(set(holders)))
    return f"waiting for {wanted} {GPU}: the host has {total}" + (f", in use by {held}" if held else "")
