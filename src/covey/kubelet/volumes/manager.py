"""Sets up a pod's volumes, and turns each container's volumeMounts into bind mounts."""

import asyncio
import math
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from covey.api.errors import ApiError
from covey.api.objects import Key, Obj, name_of, namespace_of, parse_time, uid_of
from covey.api.pods import all_containers
from covey.api.resources import PVS, SERVICE_ACCOUNTS
from covey.api.well_known import HOST_IMAGE
from covey.kubelet.claim_sources import claim_source
from covey.kubelet.container.environment import expand, referenced_names
from covey.kubelet.container.image_rules import map_image
from covey.kubelet.container.security_context import effective_security_context
from covey.kubelet.dependencies import KubeletDependencies
from covey.kubelet.directories import make_shared_directory
from covey.kubelet.pod.inputs import ConfigError, PodInputs, service_account_of
from covey.kubelet.volumes.files import PROJECTED_KINDS, hostname_of, hosts_file, resolv_conf, token_requests
from covey.kubelet.volumes.fs_group import set_volume_ownership
from covey.kubelet.volumes.projected import ProjectedVolume
from covey.linux.sandbox.rootfs import Bind, is_under
from covey.linux.threads import ThreadPool

_SET_UP = ThreadPool("volumes", 4)
#: A large claim takes minutes, which pods without one must not wait for.
_OWNERSHIP = ThreadPool("fs-group", 8)
_HOST_PATH_TYPES: dict[str, tuple[Callable[[int], bool], str]] = {
    "Directory": (stat.S_ISDIR, "directory"),
    "File": (stat.S_ISREG, "file"),
    "Socket": (stat.S_ISSOCK, "socket file"),
    "CharDevice": (stat.S_ISCHR, "character device"),
    "BlockDevice": (stat.S_ISBLK, "block device"),
}


class VolumeManager:
    """Does the work of upstream's volume manager and volume plugins for one pod."""

    def __init__(self, deps: KubeletDependencies, pod: Obj) -> None:
        self._deps = deps
        self._pod_dir = deps.dirs.pod_dir(uid_of(pod))
        self._tmpfs_dir = deps.dirs.pod_tmpfs_dir(uid_of(pod))
        self._security = pod["spec"].get("securityContext", {})
        group = self._security.get("fsGroup")
        self._group: int | None = group if group is not None and group < deps.ids.gids else None
        self._syncing = asyncio.Lock()
        self._binds: dict[str, Bind] = {}
        self._projected: dict[str, ProjectedVolume] = {}
        self._tokens: dict[tuple[str, int], tuple[str, float]] = {}

    @property
    def renew_at(self) -> float:
        """The time at which the next ServiceAccount token must be renewed."""
        return min((due for _, due in self._tokens.values()), default=math.inf)

    def uses(self, directory: Path) -> bool:
        return any(bind.source == str(directory) for bind in self._binds.values())

    def write_etc_files(self, inputs: PodInputs) -> None:
        """Writes the pod's hosts, resolv.conf and hostname files. It blocks."""
        pod = inputs.pod
        self._tmpfs_dir.mkdir(parents=True, exist_ok=True)
        texts = {
            "hosts": hosts_file(pod, inputs.ip),
            "resolv.conf": resolv_conf(pod, self._deps.config.host_searches),
            "hostname": hostname_of(pod) + "\n",
        }
        for name, text in texts.items():
            (self._tmpfs_dir / name).write_text(text)
            (self._tmpfs_dir / name).chmod(0o644)

    async def sync(self, inputs: PodInputs) -> list[str]:
        """Sets up missing volumes and refreshes projected ones. Returns a message for each failure."""
        problems = []
        async with self._syncing:
            for volume in _mounted_volumes(inputs.pod):
                name = volume["name"]
                try:
                    if any(kind in volume for kind in PROJECTED_KINDS):
                        self._binds[name] = await self._sync_projected(inputs, volume)
                    elif name not in self._binds:
                        self._binds[name] = await self._set_up(inputs, volume)
                except (ConfigError, ApiError, OSError) as error:
                    problems.append(f'MountVolume.SetUp failed for volume "{name}" : {error}')
        return problems

    async def ensure(self, inputs: PodInputs, container: Obj) -> None:
        """An ephemeral container can be the first to mount a volume."""
        names = {mount["name"] for mount in container.get("volumeMounts", ())}
        if names - self._binds.keys():
            problems = await self.sync(inputs)
            if names - self._binds.keys():
                raise ConfigError("; ".join(problems))

    def binds(self, container: Obj, variables: Mapping[str, str], *, read_only_root: bool) -> dict[str, Bind]:
        """Returns the container's bind mounts by their path inside it, like makeMounts. It blocks."""
        read_only = {"hosts": False, "resolv.conf": read_only_root, "hostname": read_only_root}
        binds = {f"/etc/{name}": Bind(str(self._tmpfs_dir / name), flag) for name, flag in read_only.items()}
        for mount in container.get("volumeMounts", ()):
            bind = self._binds[mount["name"]]
            source = bind.source or ""
            if sub_path := mount.get("subPath") or _expand_sub_path(mount.get("subPathExpr", ""), variables):
                may_create = not bind.read_only or mount["name"] in self._projected
                source = _resolve_sub_path(source, sub_path, may_create=may_create)
            elif not os.path.exists(source):  # a hostPath with no type
                os.makedirs(source, exist_ok=True)
            bind = Bind(source, bind.read_only or bool(mount.get("readOnly")))
            binds[os.path.normpath("/" + mount["mountPath"].lstrip("/"))] = bind
        self._make_nested_mount_points(binds)
        return binds

    def _make_nested_mount_points(self, binds: dict[str, Bind]) -> None:
        """A projected volume is always read-only, so as upstream, the kubelet makes directories in it.

        A directory takes the place of a key, and a file cannot be mounted on it.
        """
        projected = {str(self._tmpfs_dir / "volumes" / name) for name in self._projected}
        for outer, volume in binds.items():
            for inner in binds if volume.source in projected else ():
                if inner != outer and is_under(inner, outer):
                    below = Path(os.path.relpath(inner, outer))
                    top = Path(volume.source or "", below.parts[0])
                    if top.is_symlink() and top.name != "..data":
                        top.unlink()
                    (top.parent / below).mkdir(0o755, parents=True, exist_ok=True)

    async def _set_up(self, inputs: PodInputs, volume: Obj) -> Bind:
        in_memory = volume.get("emptyDir", {}).get("medium") == "Memory"
        if "hostPath" in volume:
            return Bind(await _SET_UP.run(self._host_path, volume["hostPath"]))
        claim, read_only = None, bool(volume.get("persistentVolumeClaim", {}).get("readOnly"))
        # A pod from before ephemeral volumes had claims keeps the directory that it had.
        if "persistentVolumeClaim" in volume or (
            "ephemeral" in volume
            and not await _SET_UP.run((self._pod_dir / "volumes" / volume["name"]).exists)
        ):
            source = claim_source(inputs, volume, self._deps.context.informers.of(PVS).get)
            if source.identity is None:
                path = await _SET_UP.run(self._host_path, source.host_path)
                return Bind(path, read_only=read_only, sealed=read_only)
            claim, directory = source.claim, self._deps.dirs.pvc_dir(source.identity)
        elif unknown := volume.keys() - {"name", "emptyDir", "ephemeral"}:
            raise ConfigError(f"covey cannot mount volumes of type {min(unknown)}")
        else:
            directory = (self._tmpfs_dir if in_memory else self._pod_dir) / "volumes" / volume["name"]
        await _SET_UP.run(make_shared_directory, directory, 0o1777 if in_memory else 0o777)
        if self._group is not None and not read_only:
            lazy = self._security.get("fsGroupChangePolicy") == "OnRootMismatch"
            await _OWNERSHIP.run(set_volume_ownership, directory, self._group, only_on_root_mismatch=lazy)
        if claim and self._deps.claim_filesystems:
            await self._deps.claim_filesystems.mount(claim, directory, inputs.pod)
        return Bind(str(directory), read_only)

    def _host_path(self, wanted: Obj) -> str:
        path, kind = Path(os.path.realpath(Path("/", wanted["path"]))), wanted.get("type", "")
        if path.is_relative_to(self._deps.dirs.directory):
            raise ConfigError(f"{wanted['path']} is in the cluster's own directory, which pods cannot see")
        if not path.exists():
            if kind == "DirectoryOrCreate":
                path.mkdir(0o755, parents=True)
            elif kind == "FileOrCreate":
                path.touch(0o644)
        if expected := _HOST_PATH_TYPES.get(kind.removesuffix("OrCreate")):
            matches, noun = expected
            if not (path.exists() and matches(path.stat().st_mode)):
                raise ConfigError(f"hostPath type check failed: {wanted['path']} is not a {noun}")
        return str(path)

    async def _sync_projected(self, inputs: PodInputs, volume: Obj) -> Bind:
        for request in token_requests(volume):
            await self._renew_token(inputs.pod, _token_key(request))
        name = volume["name"]
        directory = self._tmpfs_dir / "volumes" / name
        if name not in self._projected:
            self._projected[name] = ProjectedVolume(
                volume, directory, self._group, self._token_owner(inputs.pod)
            )
        await self._projected[name].sync(inputs, lambda request: self._tokens[_token_key(request)][0])
        return Bind(str(directory), read_only=True)

    def _token_owner(self, pod: Obj) -> int | None:
        """Like upstream's FsUser: the runAsUser of all containers, or else root if there is an fsGroup."""
        ids, config = self._deps.ids, self._deps.config
        contexts = [effective_security_context(pod, container) for container in all_containers(pod)]
        uid = contexts[0].get("runAsUser")
        # A container whose ids only stand for the user's could not read another's file.
        has_real_ids = all(
            map_image(container["image"], config).reference != HOST_IMAGE
            and context.get("runAsGroup", 0) < ids.gids
            for container, context in zip(all_containers(pod), contexts, strict=True)
        )
        if (
            uid is not None
            and uid < ids.uids
            and has_real_ids
            and all(c.get("runAsUser") == uid for c in contexts)
        ):
            return int(uid)
        return None if self._group is None else 0

    async def _renew_token(self, pod: Obj, kind: tuple[str, int]) -> None:
        context = self._deps.context
        now, (audience, seconds) = context.now(), kind
        if kind in self._tokens and now < self._tokens[kind][1]:
            return
        spec = {
            "audiences": [audience] if audience else [],
            "expirationSeconds": seconds,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid_of(pod)},
        }
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}
        account = Key(namespace_of(pod), service_account_of(pod))
        issued = (await context.client.post(SERVICE_ACCOUNTS, account, "token", request))["status"]
        self._tokens[kind] = issued["token"], now + 0.8 * (parse_time(issued["expirationTimestamp"]) - now)


def _mounted_volumes(pod: Obj) -> list[Obj]:
    containers = (*all_containers(pod), *pod["spec"].get("ephemeralContainers", ()))
    mounted = {mount["name"] for container in containers for mount in container.get("volumeMounts", ())}
    return [volume for volume in pod["spec"].get("volumes", ()) if volume["name"] in mounted]


def _token_key(request: Obj) -> tuple[str, int]:
    return request.get("audience", ""), request.get("expirationSeconds", 3600)


def _expand_sub_path(expression: str, variables: Mapping[str, str]) -> str:
    if missing := sorted(name for name in referenced_names(expression) if not variables.get(name)):
        raise ConfigError(f"missing value for {', '.join(missing)}")
    return expand(expression, variables)


def _resolve_sub_path(volume: str, sub_path: str, *, may_create: bool) -> str:
    """Returns the real path of `sub_path`. If it is missing, it is created with the volume's mode."""
    if not os.path.exists(volume):
        raise ConfigError(f"stat {volume}: no such file or directory")
    if "\0" in sub_path or sub_path.startswith("/") or ".." in sub_path.split("/"):
        raise ConfigError(f"subPath {sub_path!r} must be relative, and must not contain '..'")
    path = Path(os.path.realpath(Path(volume, sub_path)))
    if not path.is_relative_to(volume):
        raise ConfigError(f"subPath {sub_path!r} leads out of its volume")
    if not may_create and not path.exists():
        raise ConfigError(f"failed to create subPath directory {sub_path!r}: the claim is read-only")
    for directory in reversed([path, *path.parents]):
        if not directory.exists():
            make_shared_directory(directory, stat.S_IMODE(os.stat(volume).st_mode))
    return str(path)
