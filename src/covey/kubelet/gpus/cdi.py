"""Parses a specification of the Container Device Interface (CDI), which says how to give out a device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from os.path import normpath
from typing import Any, NamedTuple, TypeVar

from covey.api.errors import BadRequest, CoveyError
from covey.api.manifest.parse import parse_yaml
from covey.api.objects import Obj

_T = TypeVar("_T")
_TYPE_NAMES = {str: "text", int: "a whole number", list: "a list", dict: "a map"}
_STAGES = ("prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop")


class SpecError(CoveyError):
    """The message gives the cause, but not the file."""


class Mount(NamedTuple):
    path: str
    host_path: str
    read_only: bool = False


class Hook(NamedTuple):
    stage: str
    path: str
    args: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    timeout: int = 0


@dataclass(frozen=True, slots=True)
class Edits:
    """CDI's `containerEdits`."""

    device_nodes: tuple[Mount, ...] = ()
    mounts: tuple[Mount, ...] = ()
    env: tuple[str, ...] = ()  # each NAME=VALUE
    hooks: tuple[Hook, ...] = ()
    groups: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    file: str
    edits: Edits
    #: What any device of its file needs, such as the driver's libraries.
    common: Edits


def merge(*edits: Edits) -> Edits:
    """Joins edits in order. What several of them have is done once."""

    def union(parts: Iterable[tuple[_T, ...]]) -> tuple[_T, ...]:
        return tuple(dict.fromkeys(chain.from_iterable(parts)))

    return Edits(
        union(each.device_nodes for each in edits),
        union(each.mounts for each in edits),
        union(each.env for each in edits),
        union(each.hooks for each in edits),
        union(each.groups for each in edits),
    )


def parse_devices(data: bytes, file: str, kind: str) -> list[Device]:
    """Returns the devices in JSON or YAML, or none if they are of another kind. Raises SpecError.

    Unknown fields are passed over, so that a later version of CDI still works.
    """
    try:
        spec = parse_yaml(data)
    except BadRequest as error:
        raise SpecError(str(error).removeprefix("error decoding YAML: ")) from None
    if not isinstance(spec, dict):
        raise SpecError("it is empty" if spec is None else "it is not a map of fields")
    if _typed(spec.get("kind"), str, "kind") != kind:
        return []
    _typed(spec.get("cdiVersion"), str, "cdiVersion")
    common, devices = _edits(spec, ""), []
    for device, at in _items(spec, "devices", dict, ""):
        name = device.get("name")  # YAML reads an index without quotes as a number
        name = str(name) if type(name) is int else _typed(name, str, f"{at}.name")
        devices.append(Device(name, file, _edits(device, f"{at}."), common))
    if not devices:
        raise SpecError("it lists no devices")
    return devices


def _edits(holder: Obj, prefix: str) -> Edits:
    edits = _typed(holder.get("containerEdits") or {}, dict, f"{prefix}containerEdits")
    prefix += "containerEdits."
    return Edits(
        tuple(_device_node(*each) for each in _items(edits, "deviceNodes", dict, prefix)),
        tuple(_mount(*each) for each in _items(edits, "mounts", dict, prefix)),
        _variables(edits, prefix),
        tuple(_hook(*each) for each in _items(edits, "hooks", dict, prefix)),
        tuple(gid for gid, _ in _items(edits, "additionalGids", int, prefix) if gid),  # CDI ignores 0
    )


def _device_node(node: Obj, at: str) -> Mount:
    return Mount(_path(node, "path", at), _path(node, "hostPath" if node.get("hostPath") else "path", at))


def _mount(mount: Obj, at: str) -> Mount:
    if mount.get("type") not in (None, "", "none", "bind", "rbind"):
        raise SpecError(f"{at}.type is {mount['type']!r}, and covey makes only bind mounts")
    options = [option for option, _ in _items(mount, "options", str, f"{at}.")]
    return Mount(_path(mount, "containerPath", at), _path(mount, "hostPath", at), "ro" in options)


def _hook(hook: Obj, at: str) -> Hook:
    if hook.get("hookName") not in _STAGES:
        raise SpecError(f"{at}.hookName must be one of {', '.join(_STAGES)}")
    args = tuple(word for word, _ in _items(hook, "args", str, f"{at}."))
    timeout = _typed(hook.get("timeout") or 0, int, f"{at}.timeout")
    return Hook(hook["hookName"], _path(hook, "path", at), args, _variables(hook, f"{at}."), timeout)


def _variables(holder: Obj, prefix: str) -> tuple[str, ...]:
    entries = list(_items(holder, "env", str, prefix))
    for entry, at in entries:
        if entry.find("=") < 1:
            raise SpecError(f"{at} must be NAME=VALUE")
    return tuple(entry for entry, _ in entries)


def _path(holder: Obj, field: str, at: str) -> str:
    path = _typed(holder.get(field), str, f"{at}.{field}")
    if not path.startswith("/"):
        raise SpecError(f"{at}.{field} must be an absolute path")
    return normpath(path)


def _items(holder: Obj, field: str, kind: type[_T], prefix: str) -> Iterator[tuple[_T, str]]:
    """Yields each item of an optional list, and its place in the file."""
    for index, item in enumerate(_typed(holder.get(field) or [], list, prefix + field)):
        at = f"{prefix}{field}[{index}]"
        yield _typed(item, kind, at), at


def _typed(value: Any, kind: type[_T], at: str) -> _T:
    if isinstance(value, str) and "\0" in value:
        raise SpecError(f"{at} contains a NUL byte")
    if type(value) is not kind:
        raise SpecError(f"{at} is missing" if value is None else f"{at} must be {_TYPE_NAMES[kind]}")
    return value
