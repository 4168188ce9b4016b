"""Applies CDI's edits to a container that is about to start."""

import os
from dataclasses import replace

from covey.api.objects import Obj
from covey.kubelet.gpus.cdi import Edits, Hook
from covey.kubelet.gpus.planner import for_host_image
from covey.kubelet.pod.inputs import CreateError
from covey.linux.sandbox.oci import ContainerSpec
from covey.linux.sandbox.rootfs import Bind, RootFs


def gpu_binds(edits: Edits, root: RootFs) -> dict[str, Bind]:
    """Returns the mounts by their path inside. Device nodes are bound, as only root could make them."""
    binds = {
        mount.path: Bind(mount.host_path, mount.read_only)
        for mount in edits.mounts
        # A host container has most of the driver's files in view already, and each mount slows its start.
        if not (mount.read_only and root.locate(mount.path) == os.path.realpath(mount.host_path))
    }
    for node in edits.device_nodes:
        # Read-only, a device takes data but no chmod or chown. A plain file in its place would take nothing.
        binds[node.path] = Bind(node.host_path, read_only=not os.path.isfile(node.host_path), device=True)
    return binds


def with_gpus(spec: ContainerSpec, edits: Edits, *, on_host: bool) -> ContainerSpec:
    """Adds the variables, groups and hooks. As under containerd, these variables win over the pod's."""
    edits = for_host_image(edits) if on_host else edits
    variables = {name: value for name, _, value in (entry.partition("=") for entry in edits.env)}
    identity = spec.user.identity
    if not spec.user.hooks_can_mount and any("update-ldcache" in hook.args for hook in edits.hooks):
        raise CreateError(
            f"NVIDIA's hooks cannot run, because uid {identity.uid} is not among covey's subordinate ids: "
            "set runAsUser to 0 or to one that is; `covey doctor` says whether there are any"
        )
    groups = tuple(dict.fromkeys((*identity.groups, *(gid for gid in edits.groups if gid != identity.gid))))
    hooks: dict[str, list[Obj]] = {}
    for hook in edits.hooks:
        hooks.setdefault(hook.stage, []).append(_oci_hook(hook))
    user = replace(spec.user, identity=replace(identity, groups=groups))
    return replace(spec, env={**spec.env, **variables}, user=user, hooks=hooks)


def _oci_hook(hook: Hook) -> Obj:
    timeout = {"timeout": hook.timeout} if hook.timeout > 0 else {}
    return {"path": hook.path, "args": list(hook.args or [hook.path]), "env": list(hook.env), **timeout}
