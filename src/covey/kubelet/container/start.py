"""Starts a container from its spec and image, like upstream's startContainer and generateContainerConfig."""

import os
import signal
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from covey.api.objects import Obj, dig, uid_of
from covey.api.pods import all_containers
from covey.api.well_known import HOST_IMAGE
from covey.images.image import Image
from covey.kubelet.container.environment import command_line, make_environment
from covey.kubelet.container.host_image import host_root
from covey.kubelet.container.id_warnings import id_warnings
from covey.kubelet.container.image_rules import unmatched_note
from covey.kubelet.container.image_volumes import image_volumes, would_hide_data
from covey.kubelet.container.oom_score import oom_score_adj
from covey.kubelet.container.security_context import (
    effective_security_context,
    resolve_process_user,
    uses_default_seccomp,
)
from covey.kubelet.dependencies import KubeletDependencies
from covey.kubelet.pod.inputs import ConfigError, PodInputs
from covey.kubelet.volumes.files import hostname_of
from covey.kubelet.volumes.manager import VolumeManager
from covey.linux.sandbox.mounts import prepare_filesystem
from covey.linux.sandbox.oci import ContainerSpec
from covey.linux.sandbox.pod_namespaces import PodNamespaces
from covey.linux.sandbox.rootfs import Bind, RootFs
from covey.linux.sandbox.sandbox import (
    RUNTIME_THREADS,
    NotRunnableError,
    Sandbox,
    SandboxError,
    check_command,
)
from covey.linux.sandbox.stdio import LogWriter
from covey.linux.sandbox.user import SandboxUser

if TYPE_CHECKING:
    from covey.kubelet.gpus.cdi import Edits
    from covey.kubelet.resources.container import ContainerLimits

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_TERMINATION_MESSAGE_BYTES = 4096
# The user of an image that `--image` replaced is unknown, but runAsNonRoot says that it was not root.
_SOME_NON_ROOT_USER = "1000"


def writable_dirs(deps: KubeletDependencies, pod: Obj, container: Obj) -> tuple[Path, Path]:
    """Returns the directories, on disk and in tmpfs, for what a container writes outside its volumes."""
    pod_dirs = deps.dirs.pod_dir(uid_of(pod)), deps.dirs.pod_tmpfs_dir(uid_of(pod))
    return pod_dirs[0] / "containers" / container["name"], pod_dirs[1] / "containers" / container["name"]


@cache
def _own_oom_score_adj() -> int:
    return int(Path("/proc/self/oom_score_adj").read_text())


class ContainerStarter:
    """Builds one container instance's root filesystem, user and environment, and starts its sandbox.

    It raises ConfigError for what the user must fix, and OSError or SandboxError for a failed start.
    """

    def __init__(
        self,
        deps: KubeletDependencies,
        inputs: PodInputs,
        volumes: VolumeManager,
        container: Obj,
        image: Image,
        gpus: "Edits | None",
    ) -> None:
        self._deps = deps
        self._inputs = inputs
        self._volumes = volumes
        self._container = container
        self._image = image
        self._gpus = gpus
        self._on_host = not image.layers
        self._mapped_to_host = self._on_host and container["image"] != HOST_IMAGE
        self._security = effective_security_context(inputs.pod, container)
        self._writable_dirs = writable_dirs(deps, inputs.pod, container)
        self._bundle = self._writable_dirs[1]
        self._termination_log = self._bundle / "termination-log"
        #: The ways in which the container's ids differ from those under Kubernetes, by an event's reason.
        self.id_warnings: dict[str, str] = {}

    async def start(
        self,
        namespaces: PodNamespaces,
        joined: dict[str, str],
        on_output: LogWriter,
        limits: "ContainerLimits | None",
    ) -> Sandbox:
        await self._volumes.ensure(self._inputs, self._container)
        services = self._deps.services_for_env(self._inputs.pod)
        variables = make_environment(self._inputs, self._container, services)
        command = command_line(self._container, self._image.entrypoint, self._image.cmd, variables)
        if self._on_host and (not command or command[0].startswith("-")):
            raise ConfigError(f"no command specified: {self._no_entrypoint()}")
        if not command:
            raise ConfigError("no command specified: the image has no entry point, so set `command`")
        try:
            sandbox = await RUNTIME_THREADS.run(self._launch, namespaces, joined, command, variables, limits)
        except NotRunnableError as error:
            if self._mapped_to_host and not (self._container.get("command") or self._image.entrypoint):
                raise NotRunnableError(f"{error}; {self._no_entrypoint()}") from None
            raise
        tty = self._container.get("tty")
        sandbox.connect(lambda data, stream: on_output(data.replace(b"\r\n", b"\n") if tty else data, stream))
        return sandbox

    @property
    def stop_signal(self) -> int:
        name = dig(self._container, "lifecycle", "stopSignal") or self._image.stop_signal.upper()
        if name.isdecimal() and int(name) in signal.valid_signals():
            return int(name)
        base, _, offset = name.removeprefix("SIG").partition("+")  # as in SIGRTMIN+3
        known = signal.Signals.__members__.get(f"SIG{base}")
        return (
            min(known + (int(offset) if offset.isdecimal() else 0), signal.SIGRTMAX)
            if known
            else signal.SIGTERM
        )

    def termination_message(self) -> str:
        try:
            with self._termination_log.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _TERMINATION_MESSAGE_BYTES))
                return file.read().decode(errors="replace")
        except OSError:
            return ""

    def _no_entrypoint(self) -> str:
        note = unmatched_note("--entrypoint", self._container["image"], self._deps.config.entrypoints)
        return f"an image that runs as host has no entry point, so set `command` or pass --entrypoint{note}"

    def _launch(
        self,
        namespaces: PodNamespaces,
        joined: dict[str, str],
        command: list[str],
        variables: dict[str, str],
        limits: "ContainerLimits | None",
    ) -> Sandbox:
        """Does the part of the start that blocks."""
        read_only = bool(self._security.get("readOnlyRootFilesystem"))
        binds = self._volumes.binds(self._container, variables, read_only_root=read_only)
        self._bundle.mkdir(parents=True, exist_ok=True)
        pod = self._inputs.pod
        if len(all_containers(pod)) > 1:  # holding the namespace costs a descriptor
            joined = {**joined, "uts": namespaces.uts_path(hostname_of(pod))}
        with ExitStack() as mounts:
            if "/dev/shm" not in binds:
                namespaces.mount_shm(self._bundle / "shm", mounts)
                binds["/dev/shm"] = Bind(str(self._bundle / "shm"))
            root = self._root(mounts)
            user = self._user(root)
            if self._gpus:
                from covey.kubelet.gpus.container import gpu_binds, with_gpus

                binds = gpu_binds(self._gpus, root) | binds
            self._mount(root, self._accounts(root, user) | binds, mounts)
            if self._mapped_to_host and command[0].startswith("/") and root.locate(command[0]) is None:
                command[0] = os.path.basename(command[0])
            spec = ContainerSpec(
                env=self._environment(user, variables),
                cwd=self._working_directory(root),
                hostname=hostname_of(pod),
                user=user,
                namespaces=joined,
                read_only=read_only,
                no_new_privileges=self._security.get("allowPrivilegeEscalation") is False,
                default_seccomp=uses_default_seccomp(self._security),
                oom_score_adj=self._oom_score_adj(),
            )
            if self._gpus:
                spec = with_gpus(spec, self._gpus, on_host=self._on_host)
                spec = replace(spec, hook_log=str(self._bundle / "hook.log"))
            own = str(self._deps.dirs.directory)
            root.hide(own)
            check_command(root, command, spec)
            premounted = namespaces.mount_filesystems(self._bundle, mounts) if user.nested else {}
            filesystem = prepare_filesystem(root, self._bundle, premounted, read_only=read_only, own=own)
            if limits:
                filesystem = replace(filesystem, mounts=[*limits.mounts, *filesystem.mounts])
            place = limits.cgroup.add_process if limits and limits.cgroup.directories else None
            sandbox = Sandbox(self._deps.crun_for(self._inputs.pod), spec, place)
            stdin, tty = bool(self._container.get("stdin")), bool(self._container.get("tty"))
            try:
                sandbox.launch(self._bundle, filesystem, command, stdin=stdin, tty=tty)
            except SandboxError as error:
                if not spec.hooks:
                    raise
                from covey.linux.sandbox.hooks import explain_hook_failure

                raise SandboxError(explain_hook_failure(str(error), spec.hook_log)) from None
        return sandbox

    def _environment(self, user: SandboxUser, variables: dict[str, str]) -> dict[str, str]:
        env = {"PATH": _DEFAULT_PATH, "HOSTNAME": hostname_of(self._inputs.pod), "HOME": user.identity.home}
        env |= {name: value for name, _, value in (v.partition("=") for v in self._image.env) if name}
        return env | variables

    def _root(self, mounts: ExitStack) -> RootFs:
        deps = self._deps
        if self._on_host:
            return host_root(deps.config.host_cwd, deps.config.host_path, deps.dirs.directory)
        merged = mounts.enter_context(deps.overlays.mounted(self._image.layers, self._writable_dirs))
        root = RootFs(Bind(str(merged)))
        root.mount_kernel_filesystems()
        return root

    def _oom_score_adj(self) -> int | None:
        """Returns None for a score that is not above covey's own, since only root may lower one."""
        wanted = oom_score_adj(self._inputs.pod, self._container, int(self._inputs.allocatable["memory"]))
        return wanted if wanted > _own_oom_score_adj() else None

    def _user(self, root: RootFs) -> SandboxUser:
        if self._on_host:
            assumed = (
                _SOME_NON_ROOT_USER if self._mapped_to_host and self._security.get("runAsNonRoot") else ""
            )
            identity = resolve_process_user(self._security, assumed, "", "")
        else:
            accounts = root.read_text("/etc/passwd"), root.read_text("/etc/group")
            identity = resolve_process_user(self._security, self._image.user, *accounts)
        user = SandboxUser(identity, self._deps.ids, owns_files=self._on_host)
        self.id_warnings = id_warnings(self._inputs.pod, self._container, user)
        return user

    def _accounts(self, root: RootFs, user: SandboxUser) -> dict[str, Bind]:
        """Names a host container's user and group where the host does not, as an image would have."""
        uid, gid, binds = user.identity.uid, user.identity.gid, {}
        entries = {"passwd": (uid, f"pod:x:{uid}:{gid}::/tmp:/bin/sh"), "group": (gid, f"pod:x:{gid}:")}
        for name, (number, entry) in entries.items() if self._on_host and (uid or gid) else ():
            lines = root.read_text(f"/etc/{name}").splitlines()
            if lines and all(line.split(":")[2:3] != [str(number)] for line in lines):
                (self._bundle / name).write_text("\n".join([*lines, entry, ""]))
                binds[f"/etc/{name}"] = Bind(str(self._bundle / name), read_only=True)
        return binds

    def _mount(self, root: RootFs, binds: dict[str, Bind], mounts: ExitStack) -> None:
        self._termination_log.write_bytes(b"")
        self._termination_log.chmod(0o666)
        message_path = self._container.get("terminationMessagePath", "/dev/termination-log")
        binds = {message_path: Bind(str(self._termination_log)), **binds}
        if self._on_host and root.locate("/etc/hostname") is None:
            del binds["/etc/hostname"]  # not worth rebuilding /etc for
        declared = image_volumes(root, self._image.volumes, self._bundle, mounts)
        for target in sorted(binds | declared, key=lambda target: target.count("/")):
            if target in binds or not would_hide_data(root, target):
                root.mount(target, binds.get(target) or declared[target])

    def _working_directory(self, root: RootFs) -> str:
        if chosen := self._container.get("workingDir") or self._image.working_dir:
            directory = os.path.join("/", chosen)
            if not root.has_directory(directory):
                root.make_directory(directory)
            return directory
        cwd = str(self._deps.config.host_cwd)
        return cwd if self._on_host and root.has_directory(cwd) else "/"
