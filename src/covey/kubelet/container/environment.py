"""Computes a container's environment variables and command line, like upstream's makeEnvironmentVariables."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from covey.api.objects import Obj, name_of, namespace_of
from covey.kubelet.pod.inputs import ENV_KEY_SOURCES, ENV_SOURCES, ConfigError, PodInputs

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replaces `$(NAME)` with its value and `$$` with `$`. An unknown name, like `$(date)`, is kept."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else variables.get(m[1], m[0]), text)


def referenced_names(text: str) -> set[str]:
    return {match[1] for match in _REFERENCE.finditer(text) if match[1] is not None}


def service_env_vars(services: Iterable[Obj]) -> dict[str, str]:
    """Returns the Docker-link variables of each Service that has a cluster IP, like envvars.FromServices."""
    variables: dict[str, str] = {}
    for service in services:
        ip, ports = service["spec"].get("clusterIP"), service["spec"].get("ports")
        if ip in (None, "", "None") or not ports:
            continue
        prefix = _as_env_name(name_of(service))
        variables[f"{prefix}_SERVICE_HOST"] = ip
        variables[f"{prefix}_SERVICE_PORT"] = str(ports[0]["port"])
        for port in ports:
            number, protocol = str(port["port"]), port.get("protocol", "TCP")
            if port.get("name"):
                variables[f"{prefix}_SERVICE_PORT_{_as_env_name(port['name'])}"] = number
            url, link = f"{protocol.lower()}://{ip}:{number}", f"{prefix}_PORT_{number}_{protocol}"
            variables.setdefault(f"{prefix}_PORT", url)
            variables |= {link: url, f"{link}_PROTO": protocol.lower(), f"{link}_PORT": number}
            variables[f"{link}_ADDR"] = ip
    return variables


def make_environment(inputs: PodInputs, container: Obj, services: Iterable[Obj]) -> dict[str, str]:
    """Applies Service variables, then `envFrom`, then `env`. Later ones win and can refer to earlier ones."""
    variables = service_env_vars(services)
    for source in container.get("envFrom", ()):
        for field, resource in ENV_SOURCES.items():
            if named := source.get(field):
                entries = inputs.data(resource, named["name"], optional=named.get("optional"), binary=False)
                variables |= {source.get("prefix", "") + k: os.fsdecode(v) for k, v in entries.items()}
    for entry in container.get("env", ()):
        if entry.get("value") or not entry.get("valueFrom"):
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
        elif (value := _value_from(inputs, container, entry["valueFrom"])) is not None:
            variables[entry["name"]] = value
    for name, value in variables.items():
        if "\0" in name + value:
            raise ConfigError(f"variable {name} contains a NUL byte, which no process can be given")
    return variables


def command_line(
    container: Obj, entrypoint: Sequence[str], cmd: Sequence[str], variables: Mapping[str, str]
) -> list[str]:
    """`command` replaces the image's entry point and drops its arguments; `args` replaces the arguments."""
    command, args = ([expand(word, variables) for word in container.get(f, ())] for f in ("command", "args"))
    return [*command, *args] if command else [*entrypoint, *(args or cmd)]


def _value_from(inputs: PodInputs, container: Obj, source: Obj) -> str | None:
    if "fieldRef" in source:
        return inputs.field(source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" in source:
        return inputs.resource(source["resourceFieldRef"], container["name"])
    for field, resource in ENV_KEY_SOURCES.items():
        if named := source.get(field):
            name, key, optional = named.get("name", ""), named["key"], named.get("optional")
            entries = inputs.data(resource, name, optional=optional, binary=False)
            if key in entries:
                return os.fsdecode(entries[key])
            if not optional:
                where = f"{resource.kind} {namespace_of(inputs.pod)}/{name}"
                raise ConfigError(f"couldn't find key {key} in {where}")
    return None


def _as_env_name(name: str) -> str:
    return name.upper().replace("-", "_")
