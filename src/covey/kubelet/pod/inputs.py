"""Resolves what a pod reads from the API: the downward API, and the objects that its spec refers to."""

import base64
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import orjson

from covey.api.errors import CoveyError
from covey.api.objects import Obj, dig, name_of, namespace_of
from covey.api.pods import all_containers, claim_names
from covey.api.quantities import parse_quantity
from covey.api.resources import CONFIG_MAPS, PVCS, SECRETS, SERVICE_ACCOUNTS, Resource
from covey.api.well_known import ROUTER_IP

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
ENV_SOURCES = {"configMapRef": CONFIG_MAPS, "secretRef": SECRETS}
ENV_KEY_SOURCES = {"configMapKeyRef": CONFIG_MAPS, "secretKeyRef": SECRETS}


class ConfigError(CoveyError):
    """A container or volume cannot be set up as configured, like upstream's CreateContainerConfigError.

    The message is shown in the pod's status.
    """

    reason = "CreateContainerConfigError"


class CreateError(ConfigError):
    """A mistake that upstream's container runtime finds, and reports as CreateContainerError."""

    reason = "CreateContainerError"


@dataclass(frozen=True, slots=True)
class PodInputs:
    """Supplies the values of a pod's environment variables and projected volumes."""

    pod: Obj
    ip: str
    #: Finds an object in the pod's namespace by name.
    lookup: Callable[[Resource, str], Obj | None]
    #: The downward API reports these values for limits that a container does not set.
    allocatable: Mapping[str, str]

    def data(self, resource: Resource, name: str, *, optional: bool, binary: bool = True) -> dict[str, bytes]:
        """Returns the entries of a ConfigMap or a Secret."""
        source = self.lookup(resource, name)
        if source is None:
            if optional:
                return {}
            raise ConfigError(f'{resource.singular} "{name}" not found')
        text, encoded = source.get("data") or {}, (source.get("binaryData") or {}) if binary else {}
        if resource == SECRETS:
            text, encoded = {}, text
        entries = {key: value.encode() for key, value in text.items()}
        return entries | {key: base64.b64decode(value) for key, value in encoded.items()}

    def field(self, path: str) -> str:
        """Returns the value of a `fieldRef`."""
        if found := _SUBSCRIPT.fullmatch(path):
            return str(dig(self.pod, "metadata", found[1], found[2], default=""))
        if path in ("status.podIP", "status.podIPs"):
            return self.ip
        if path in ("status.hostIP", "status.hostIPs"):
            return ROUTER_IP
        value = dig(self.pod, *path.split("."), default="")
        if isinstance(value, dict):
            return "\n".join(f"{key}={orjson.dumps(value[key]).decode()}" for key in sorted(value))
        return str(value)

    def resource(self, reference: Obj, own_container: str = "") -> str:
        """Returns the value of a `resourceFieldRef`, rounded up."""
        name = reference.get("containerName") or own_container
        container = next((c for c in all_containers(self.pod) if c["name"] == name), None)
        if container is None:
            raise ConfigError(f'resourceFieldRef names container "{name}", which the pod does not have')
        kind, _, resource = reference["resource"].partition(".")
        amount = parse_quantity(dig(container, "resources", kind, resource, default=0))
        if not amount and kind == "limits":
            amount = parse_quantity(self.allocatable.get(resource, 0))
        return str(math.ceil(amount / (parse_quantity(reference.get("divisor", 1)) or 1)))


def service_account_of(pod: Obj) -> str:
    return pod["spec"].get("serviceAccountName") or "default"


def references(pod: Obj) -> set[tuple[str, str, str]]:
    """Returns the (resource id, namespace, name) of each object that the pod's spec refers to."""
    namespace = namespace_of(pod)
    return {(resource.id, namespace, name) for resource, name in _referenced_objects(pod)}


def reference_to(resource: Resource, obj: Obj) -> tuple[str, str, str]:
    return resource.id, namespace_of(obj), name_of(obj)


def _referenced_objects(pod: Obj) -> Iterator[tuple[Resource, str]]:
    yield SERVICE_ACCOUNTS, service_account_of(pod)
    yield from ((PVCS, name) for name in claim_names(pod))
    for volume in pod["spec"].get("volumes", ()):
        for source in dig(volume, "projected", "sources", default=[volume]):
            if "configMap" in source:
                yield CONFIG_MAPS, source["configMap"].get("name", "")
            if "secret" in source:
                yield SECRETS, source["secret"].get("secretName") or source["secret"].get("name", "")
    for container in all_containers(pod):
        sources = [*container.get("envFrom", ()), *(e.get("valueFrom", {}) for e in container.get("env", ()))]
        for source in sources:
            for field, resource in (ENV_SOURCES | ENV_KEY_SOURCES).items():
                if field in source:
                    yield resource, source[field].get("name", "")
