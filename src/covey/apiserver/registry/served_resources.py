"""Which resources are served: the built-in table, and what CustomResourceDefinitions add."""

import re

from covey.api.crds import resources_of
from covey.api.errors import MethodNotAllowed, NotFound
from covey.api.objects import Obj, has_condition, name_of
from covey.api.resources import BUILT_IN, EVENTS, HPAS, HPAS_V1, Resource
from covey.apiserver.registry.conversion import EVENTS_V1

_VERSION = re.compile(r"v([0-9]+)(?:(alpha|beta)([0-9]+))?")
_PAIRS = ((EVENTS, EVENTS_V1), (HPAS, HPAS_V1))
_MATURITY = {None: 0, "beta": 1, "alpha": 2}


def version_rank(version: str) -> tuple[int, int, int, str]:
    """Sorts the preferred version first: v2, v1, v1beta1, v1alpha1, then all others."""
    found = _VERSION.fullmatch(version)
    return (_MATURITY[found[2]], -int(found[1]), -int(found[3] or 0), "") if found else (3, 0, 0, version)


def unknown_resource() -> NotFound:
    return NotFound("the server could not find the requested resource")


def method_not_allowed() -> MethodNotAllowed:
    return MethodNotAllowed("the server does not allow this method on the requested resource")


class ServedResources:
    def __init__(self) -> None:
        self._served = {(r.group, r.version, r.plural): r for r in (*BUILT_IN, EVENTS_V1, HPAS_V1)}
        self._custom: dict[str, list[Resource]] = {}

    def find(self, group: str, version: str, plural: str) -> Resource:
        resource = self._served.get((group, version, plural))
        if resource is None:
            raise unknown_resource()
        return resource

    def resolve(self, address: Resource) -> Resource:
        """Returns the served resource, with its schema, for the group, version and plural of `address`."""
        return self.find(address.group, address.version, address.plural)

    def equivalents(self, resource: Resource) -> list[Resource]:
        """The other served versions of a resource."""
        versions = self._custom.get(resource.id) or next((p for p in _PAIRS if resource in p), ())
        return [each for each in versions if each != resource]

    def served(self) -> list[Resource]:
        """Every version of every resource."""
        return list(self._served.values())

    def stored(self) -> list[Resource]:
        """Each stored resource once, in its preferred version."""
        custom = (min(served, key=lambda r: version_rank(r.version)) for served in self._custom.values())
        return [*BUILT_IN, *custom]

    def on_crd_change(self, old: Obj | None, new: Obj | None) -> None:
        """Updates the served resources when a CustomResourceDefinition changes."""
        for resource in self._custom.pop(name_of(old), ()) if old else ():
            del self._served[resource.group, resource.version, resource.plural]
        if new and has_condition(new, "Established") and (served := resources_of(new)):
            self._custom[name_of(new)] = served
            self._served |= {(r.group, r.version, r.plural): r for r in served}
