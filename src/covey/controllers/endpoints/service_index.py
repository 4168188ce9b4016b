"""Finds the Services that select a pod without trying each one."""

from collections.abc import Mapping

from covey.api.objects import Key


class ServiceIndex:
    """A lookup costs one probe for each distinct set of selector keys in the namespace."""

    def __init__(self) -> None:
        # namespace -> selector keys -> their values -> Service names
        self._names: dict[str, dict[tuple[str, ...], dict[tuple[str | None, ...], set[str]]]] = {}

    def add(self, service: Key, selector: Mapping[str, str]) -> None:
        keys = tuple(sorted(selector))
        by_values = self._names.setdefault(service.namespace, {}).setdefault(keys, {})
        by_values.setdefault(tuple(map(selector.get, keys)), set()).add(service.name)

    def remove(self, service: Key, selector: Mapping[str, str]) -> None:
        keys = tuple(sorted(selector))
        values = tuple(map(selector.get, keys))
        by_keys = self._names[service.namespace]
        by_keys[keys][values].remove(service.name)
        if not by_keys[keys][values]:
            del by_keys[keys][values]
        if not by_keys[keys]:
            del by_keys[keys]
        if not by_keys:
            del self._names[service.namespace]

    def selecting(self, namespace: str, labels: Mapping[str, str]) -> list[Key]:
        return [
            Key(namespace, name)
            for keys, by_values in self._names.get(namespace, {}).items()
            for name in by_values.get(tuple(map(labels.get, keys)), ())
        ]
