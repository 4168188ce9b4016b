"""Where an API server is and who we are to it, from a kubeconfig or from a pod's service account."""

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
Material = bytes | Path


@dataclass(frozen=True, slots=True)
class ExecPlugin:
    argv: tuple[str, ...]
    api_version: str
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    install_hint: str = ""
    #: What the plugin is told of the cluster, if it asks.
    cluster: Obj | None = None


@dataclass(frozen=True, slots=True)
class Connection:
    server: str
    namespace: str = "default"
    ca: bytes | None = field(default=None, repr=False)
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = None
    token: Material | None = field(default=None, repr=False)
    certificate: Material | None = field(default=None, repr=False)
    key: Material | None = field(default=None, repr=False)
    plugin: ExecPlugin | None = None
    #: Sent with every request: impersonation and basic authentication.
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


def load_kubeconfig(path: Path | None, context: str | None = None) -> Connection:
    """Without a path: the files of $KUBECONFIG, merged as kubectl merges them, or else this pod's account."""
    if path is not None:
        paths = [path]
    elif listed := [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]:
        paths = [path for path in listed if path.exists()] or listed[:1]
    else:
        return in_cluster()
    try:
        return _connection([(path.absolute().parent, _read(path)) for path in paths], context)
    except (CoveyError, OSError, ValueError) as error:
        cause = str(error)
    except (AttributeError, KeyError, TypeError) as error:
        cause = f"a field is missing or has the wrong type ({error})"
    raise CoveyError(f"cannot use kubeconfig {os.pathsep.join(map(str, paths))}: {cause}")


def in_cluster(account: Path = SERVICE_ACCOUNT) -> Connection:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise CoveyError("no cluster is named: give --kubeconfig, set KUBECONFIG, or run in a pod")
    try:
        (account / "token").read_bytes()
        return Connection(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            namespace=(account / "namespace").read_text().strip(),
            ca=(account / "ca.crt").read_bytes(),
            token=account / "token",
        )
    except OSError as error:
        raise CoveyError(f"this pod has no usable service account: {error}") from None


def _read(path: Path) -> Obj:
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


def _find(files: Sequence[tuple[Path, Obj]], kind: str, name: str) -> tuple[Path, Obj]:
    """The first entry of this name, with the folder that its paths are relative to."""
    entries = [(folder, entry) for folder, document in files for entry in document.get(f"{kind}s") or ()]
    for folder, entry in entries:
        if entry["name"] == name:
            return folder, entry.get(kind) or {}
    known = ", ".join(str(entry["name"]) for _, entry in entries) or "none"
    raise CoveyError(f'it has no {kind} "{name}" (it has {known})')


def _connection(files: Sequence[tuple[Path, Obj]], name: str | None) -> Connection:
    name = name or next(filter(None, (document.get("current-context") for _, document in files)), None)
    if not name:
        raise CoveyError("it has no current-context")
    _, context = _find(files, "context", name)
    cluster_folder, cluster = _find(files, "cluster", context.get("cluster", ""))
    folder, user = _find(files, "user", context["user"]) if context.get("user") else (cluster_folder, {})
    if user.get("auth-provider"):
        raise CoveyError("auth-provider is not supported: use an exec plugin")
    ca = _material(cluster, "certificate-authority", cluster_folder)
    ca = ca.read_bytes() if isinstance(ca, Path) else ca
    certificate, key = _material(user, "client-certificate", folder), _material(user, "client-key", folder)
    if bool(certificate) != bool(key):
        raise CoveyError("client-certificate and client-key must be given together")
    return Connection(
        server=_server(cluster.get("server") or ""),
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
        plugin=_plugin(user["exec"], folder, cluster, ca) if user.get("exec") else None,
        headers=_headers(user),
    )


def _server(text: str) -> str:
    url = urlsplit(text if "://" in text else f"https://{text}")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise CoveyError(f"the server {text!r} is not an http or https URL")
    try:
        url.hostname.encode("idna")  # as the resolver will
    except UnicodeError:
        raise CoveyError(f"the server {text!r} has no valid host name") from None
    return url.geturl().rstrip("/")


def _material(entry: Obj, name: str, folder: Path) -> Material | None:
    if data := entry.get(f"{name}-data"):
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise CoveyError(f"{name}-data is not base64") from None
    return folder / entry[name] if entry.get(name) else None


def _headers(user: Obj) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    for name, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{name.replace('/', '%2F')}", value) for value in values]
    if user.get("username"):
        pair = f"{user['username']}:{user.get('password', '')}"
        headers.append(("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}"))
    return tuple((name, str(value)) for name, value in headers if value)


def _plugin(spec: Obj, folder: Path, cluster: Obj, ca: bytes | None) -> ExecPlugin:
    command = spec["command"]
    told: dict[str, Any] = {
        name: cluster[name]
        for name in ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        if name in cluster
    }
    if ca:
        told["certificate-authority-data"] = base64.b64encode(ca).decode()
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == "client.authentication.k8s.io/exec":
            told["config"] = extension.get("extension")
    return ExecPlugin(
        argv=(str(folder / command) if "/" in command else command, *map(str, spec.get("args") or ())),
        api_version=spec["apiVersion"],
        env=tuple((entry["name"], str(entry["value"])) for entry in spec.get("env") or ()),
        install_hint=spec.get("installHint") or "",
        cluster=told if spec.get("provideClusterInfo") else None,
    )
