"""Finds registry credentials in pull secrets and Docker's config.json, like upstream's credentialprovider."""

import base64
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import orjson

from covey.api.objects import Obj, dig
from covey.images.errors import BadImage, sanitize
from covey.images.reference import DEFAULT_REGISTRY, Reference, canonical_registry

_HUB_LOGIN = "https://index.docker.io/v1/"
_HELPER_SECONDS = 30
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


@dataclass(frozen=True, slots=True)
class Credential:
    source: str = field(compare=False)
    username: str = ""
    password: str = field(default="", repr=False)
    #: An OAuth refresh token, in place of the password.
    identity_token: str = field(default="", repr=False)

    @property
    def basic(self) -> str:
        return f"Basic {base64.b64encode(f'{self.username}:{self.password}'.encode()).decode()}"


def credentials_from_secrets(
    secrets: Sequence[Obj], reference: Reference
) -> tuple[list[Credential], list[str]]:
    """Returns the credentials that match the image, and a message for each Secret that cannot be read."""
    credentials: list[Credential] = []
    problems = []
    for secret in secrets:
        source = f'Secret "{dig(secret, "metadata", "name")}"'
        try:
            if secret.get("type") == "kubernetes.io/dockercfg":
                entries = orjson.loads(base64.b64decode(secret["data"][".dockercfg"]))
            elif secret.get("type") == "kubernetes.io/dockerconfigjson":
                entries = orjson.loads(base64.b64decode(secret["data"][".dockerconfigjson"]))["auths"]
            else:
                problems.append(f"{source} is not of type kubernetes.io/dockerconfigjson")
                continue
            credentials += _matching(entries, reference, source)
        except _MALFORMED:
            problems.append(f"{source} does not hold a Docker configuration")
    return credentials, problems


def credentials_from_docker_config(reference: Reference) -> list[Credential]:
    """Returns the matching credentials of Docker's config.json. It blocks while a credential helper runs."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        config = orjson.loads(path.read_bytes())
        helpers = {_split(key)[0]: name for key, name in (config.get("credHelpers") or {}).items()}
        helper = helpers.get(reference.registry, config.get("credsStore"))
        stored = list(_matching(config.get("auths") or {}, reference, str(path)))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise BadImage(f"cannot read {path}: {error.strerror}") from None
    except _MALFORMED:
        raise BadImage(f"{path} is not a Docker configuration") from None
    return (_run_credential_helper(helper, reference.registry) if helper else []) or stored


def _split(key: str) -> tuple[str, str]:
    """Splits a configuration's key into host and path. Old keys are URLs that end in the API's version."""
    host, _, path = key.rpartition("://")[2].partition("/")
    path = f"{path.strip('/')}/"
    return canonical_registry(host), (path[3:] if path.startswith(("v1/", "v2/")) else path).strip("/")


def _key_matches(key: str, reference: Reference) -> bool:
    """Matches as the kubelet does: a glob for each label of the host, the same port, and a path prefix."""
    host, path = _split(key)
    (pattern, _, port), (name, _, wanted_port) = host.partition(":"), reference.registry.partition(":")
    globs, labels = pattern.split("."), name.split(".")
    same_host = len(globs) == len(labels) and all(map(fnmatchcase, labels, globs)) and port == wanted_port
    return same_host and reference.path.startswith(path)


def _matching(entries: Obj, reference: Reference, source: str) -> Iterator[Credential]:
    for key in sorted(entries, key=lambda key: (-len(_split(key)[1]), "*" in key)):  # most specific first
        if not _key_matches(key, reference):
            continue
        entry = entries[key]
        username, password = entry.get("username") or "", entry.get("password") or ""
        if pair := entry.get("auth"):
            username, _, password = base64.b64decode(f"{pair}==").decode().partition(":")
        if password or entry.get("identitytoken"):
            yield Credential(source, str(username), str(password), str(entry.get("identitytoken") or ""))


def _run_credential_helper(helper: str, registry: str) -> list[Credential]:
    program = f"docker-credential-{helper}"
    server = _HUB_LOGIN if registry == DEFAULT_REGISTRY else registry
    try:
        done = subprocess.run(
            [program, "get"], input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS, check=False
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise BadImage(f"cannot run {sanitize(program)}: {getattr(error, 'strerror', error)}") from None
    if done.returncode == 0:
        with suppress(*_MALFORMED):
            answer = orjson.loads(done.stdout)
            username, secret = str(answer["Username"]), str(answer["Secret"])
            if username == "<token>":
                return [Credential(program, identity_token=secret)]
            return [Credential(program, username, secret)] if secret else []
    elif b"credentials not found" in done.stdout:
        return []
    raise BadImage(f"{sanitize(program)} gave no credentials (exit code {done.returncode})")
