"""The cluster's settings, which settings.json keeps between runs."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from covey.api.errors import CoveyError

FORMAT = 1
MAX_NODES = 10_000
_MAX_PIDS = 2**22
ZONES = tuple(f"zone-{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")


@dataclass(frozen=True, slots=True)
class Settings:
    nodes: int = 3
    zones: int = 3
    #: The --image rules, as (glob, target). The first match wins.
    images: tuple[tuple[str, str], ...] = ()
    offline: bool = False
    simulate: bool = False
    fast_probes: bool = False
    disk_faults: bool = False
    clock_faults: bool = False
    pod_max_pids: int = 0
    strict: bool = False
    webhooks: bool = True
    network_policy: bool = True
    #: The --entrypoint rules, as (glob, command). The first match wins.
    entrypoints: tuple[tuple[str, str], ...] = ()
    #: Chosen at the first start and kept, so that a kubeconfig or a NodePort URL outlives a restart.
    api_port: int = 0
    address: str = ""

    def __post_init__(self) -> None:
        for name, count, minimum, maximum in (
            ("nodes", self.nodes, 0, MAX_NODES),
            ("zones", self.zones, 1, len(ZONES)),
            ("pod_max_pids", self.pod_max_pids, 0, _MAX_PIDS),
        ):
            if not isinstance(count, int) or not minimum <= count <= maximum:
                raise CoveyError(f"{name} must be from {minimum} to {maximum}, not {count!r}")

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Settings":
        """Earlier releases stored no entrypoints."""
        stored = {"images": fields["images"], "entrypoints": fields.get("entrypoints", ())}
        rules = {name: tuple((glob, value) for glob, value in pairs) for name, pairs in stored.items()}
        return cls(**{**fields, **rules})

    @classmethod
    def decode(cls, data: bytes, source: str) -> "Settings":
        try:
            fields = json.loads(data)
            if (found := fields.pop("format")) > FORMAT:
                raise CoveyError(
                    f"{source} has format {found}, and this covey reads up to {FORMAT}: upgrade covey"
                )
            return cls.from_json(fields)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise CoveyError(
                f"{source} is damaged ({error!r}): fix it, or delete it to reset the flags"
            ) from None


def parse_image_rule(text: str) -> tuple[str, str]:
    glob, _, target = text.partition("=")
    if not glob or not target:
        raise CoveyError(f"--image takes GLOB=TARGET, such as '*/etcd:*=host', not {text!r}")
    return glob, target


def parse_entrypoint_rule(text: str) -> tuple[str, str]:
    glob, _, command = text.partition("=")
    if not glob or not command:
        raise CoveyError(f"--entrypoint takes GLOB=COMMAND, such as 'mongo:*=mongod', not {text!r}")
    return glob, command


def add_rules(new: Sequence[tuple[str, str]], old: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """New rules come first, and replace old ones of the same glob."""
    return (*new, *(rule for rule in old if rule[0] not in dict(new)))


def check_entrypoint_rules(rules: Iterable[tuple[str, str]]) -> None:
    for glob, command in rules:
        try:
            if not any(shlex.split(command)[:1]) or "\0" in command:
                raise ValueError("it is empty, or has a NUL byte")
        except ValueError as error:
            raise CoveyError(f"the entry point for {glob!r} is not a command: {error}") from None


def check_image_rules(rules: Iterable[tuple[str, str]]) -> None:
    """Validate new rules. `Settings` does not, since a directory must open whatever rules it has saved."""
    for glob, target in rules:
        from covey.images.reference import parse_reference

        try:
            parse_reference(target)  # `host` is also a valid image name
        except CoveyError as error:
            raise CoveyError(f"the image rule for {glob!r} needs an image or `host`: {error}") from None
