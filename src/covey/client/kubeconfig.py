"""Loads a server's address and credentials from a kubeconfig or from a pod's service account."""

import base64
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orjson

from covey.api.errors import CoveyError
from covey.api.objects import Obj

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

#: The bytes themselves, or a file, which is read again when it may have been rotated.
DataOrFile = bytes | Path


@dataclass(frozen=True, slots=True)
class ExecPlugin:
    """A kubeconfig's `exec` entry: a command that prints an ExecCredential."""

    argv: tuple[str, ...]
    api_version: str
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    install_hint: str = ""
    #: The `spec.cluster` of the ExecCredential, where `provideClusterInfo` is set.
    cluster: Obj | None = None


@dataclass(frozen=True, slots=True)
class RestConfig:
    """An API server's address and the credentials for it, like client-go's `rest.Config`."""

    server: str
    namespace: str = "default"
    ca: bytes | None = field(default=None, repr=False)
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None
    token: DataOrFile | None = field(default=None, repr=False)
    certificate: DataOrFile | None = field(default=None, repr=False)
    key: DataOrFile | None = field(default=None, repr=False)
    plugin: ExecPlugin | None = None
    #: Sent with every request: impersonation and basic authentication.
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


def load_kubeconfig(path: Path | None, context: str | None = None) -> RestConfig:
    """Load the file at `path`. Without a path, merge the files of $KUBECONFIG as kubectl does, or, if that is
    not set, use this pod's service account."""
    if path is not None:
        paths = [path]
    elif listed := [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]:
        paths = [path for path in listed if path.exists()] or listed[:1]
    else:
        return in_cluster()
    try:
        return _config_for_context([(path.absolute().parent, _read_file(path)) for path in paths], context)
    except (CoveyError, OSError, ValueError) as error:
        cause = str(error)
    except (AttributeError, KeyError, TypeError) as error:
        cause = f"a field is missing or has the wrong type ({error})"
    raise CoveyError(f"cannot use kubeconfig {os.pathsep.join(map(str, paths))}: {cause}")


def in_cluster(account: Path = SERVICE_ACCOUNT) -> RestConfig:
    """Load this pod's service account, like client-go's `InClusterConfig`."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise CoveyError("no cluster is named: give --kubeconfig, set KUBECONFIG, or run in a pod")
    try:
        (account / "token").read_bytes()
        return RestConfig(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            namespace=(account / "namespace").read_text().strip(),
            ca=(account / "ca.crt").read_bytes(),
            token=account / "token",
        )
    except OSError as error:
        raise CoveyError(f"this pod has no usable service account: {error}") from None


def _read_file(path: Path) -> Obj:
    data = path.read_bytes()
    try:
        document = orjson.loads(data)
    except orjson.JSONDecodeError:
        import yaml

        try:
            document = yaml.load(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
        except yaml.YAMLError as error:
            # The error's own text may quote the line, and so a token.
            mark = getattr(error, "problem_mark", None)
            raise CoveyError(f"it is not YAML (line {mark.line + 1})" if mark else "it is not YAML") from None
    if not isinstance(document, dict):
        raise CoveyError("it is not a mapping")
    return document


def _find_entry(files: Sequence[tuple[Path, Obj]], kind: str, name: str) -> tuple[Path, Obj]:
    """The first entry of this name, with the folder that its paths are relative to."""
    entries = [(folder, entry) for folder, document in files for entry in document.get(f"{kind}s") or ()]
    for folder, entry in entries:
        if entry["name"] == name:
            return folder, entry.get(kind) or {}
    known = ", ".join(str(entry["name"]) for _, entry in entries) or "none"
    raise CoveyError(f'it has no {kind} "{name}" (it has {known})')


def _config_for_context(files: Sequence[tuple[Path, Obj]], name: str | None) -> RestConfig:
    name = name or next(filter(None, (document.get("current-context") for _, document in files)), None)
    if not name:
        raise CoveyError("it has no current-context")
    _, context = _find_entry(files, "context", name)
    cluster_folder, cluster = _find_entry(files, "cluster", context.get("cluster", ""))
    folder, user = (
        _find_entry(files, "user", context["user"]) if context.get("user") else (cluster_folder, {})
    )
    if user.get("auth-provider"):
        raise CoveyError("auth-provider is not supported: use an exec plugin")
    ca = _data_or_file(cluster, "certificate-authority", cluster_folder)
    ca = ca.read_bytes() if isinstance(ca, Path) else ca
    certificate = _data_or_file(user, "client-certificate", folder)
    key = _data_or_file(user, "client-key", folder)
    if bool(certificate) != bool(key):
        raise CoveyError("client-certificate and client-key must be given together")
    return RestConfig(
        server=_server_url(cluster.get("server") or ""),
        namespace=context.get("namespace") or "default",
        ca=ca,
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        server_name=cluster.get("tls-server-name") or None,
        proxy=cluster.get("proxy-url") or None,
        token=folder / user["tokenFile"]
        if user.get("tokenFile")
        else (user.get("token") or "").encode() or None,
        certificate=certificate,
        key=key,
        plugin=_exec_plugin(user["exec"], folder, cluster, ca) if user.get("exec") else None,
        headers=_user_headers(user),
    )


def _server_url(text: str) -> str:
    url = urlsplit(text if "://" in text else f"https://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise CoveyError(f"the server {text!r} is not an http or https URL")
    try:
        url.hostname.encode("idna")  # as the resolver will
    except UnicodeError:
        raise CoveyError(f"the server {text!r} has no valid host name") from None
    return url.geturl().rstrip("/")


def _data_or_file(entry: Obj, name: str, folder: Path) -> DataOrFile | None:
    if data := entry.get(f"{name}-data"):
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise CoveyError(f"{name}-data is not base64") from None
    return folder / entry[name] if entry.get(name) else None


def _user_headers(user: Obj) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for name, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{name.replace('/', '%2F')}", value) for value in values]
    if user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        headers.append(("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}"))
    return tuple((name, str(value)) for name, value in headers if value)


def _exec_plugin(spec: Obj, folder: Path, cluster: Obj, ca: bytes | None) -> ExecPlugin:
    command = spec["command"]
    cluster_info: dict[str, Any] = {
        name: cluster[name]
        for name in ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        if name in cluster
    }
    if ca:
        cluster_info["certificate-authority-data"] = base64.b64encode(ca).decode()
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == "client.authentication.k8s.io/exec":
            cluster_info["config"] = extension.get("extension")
    return ExecPlugin(
        argv=(str(folder / command) if "/" in command else command, *map(str, spec.get("args") or ())),
        api_version=spec["apiVersion"],
        env=tuple((entry["name"], str(entry["value"])) for entry in spec.get("env") or ()),
        install_hint=spec.get("installHint") or "",
        cluster=cluster_info if spec.get("provideClusterInfo") else None,
    )
