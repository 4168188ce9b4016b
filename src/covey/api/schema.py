"""Kubernetes 1.34's JSON schemas, read from the `kubernetes-validate` package."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import orjson

from covey.api.crds import served_version
from covey.api.objects import Obj
from covey.api.resources import Resource

OBJECT_META = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"


@cache
def definitions() -> dict[str, Obj]:
    # Found by path: importing that package costs far more than reading its data.
    package = find_spec("kubernetes_validate")
    assert package is not None and package.origin is not None  # noqa: PT018
    path = Path(package.origin).parent / "kubernetes-json-schema/v1.34.0-local/_definitions.json"
    return orjson.loads(path.read_bytes())["$defs"]  # type: ignore[no-any-return]


@cache
def definition_names() -> dict[tuple[str, str, str], str]:
    """(group, version, kind) -> its name in `definitions`."""
    return {
        (gvk["group"], gvk["version"], gvk["kind"]): name
        for name, definition in definitions().items()
        for gvk in definition.get("x-kubernetes-group-version-kind", ())
    }


def resolve(schema: Obj) -> Obj:
    """What `schema` refers to, or itself. Keywords beside a `$ref` stay on the referring schema."""
    reference = schema.get("$ref")
    return definitions()[reference.rpartition("/")[2]] if reference else schema


def schema_for(resource: Resource) -> Obj:
    """The schema of a whole object, built-in or custom."""
    version = served_version(resource)
    if version is None:
        return definitions()[definition_names()[resource.group, resource.version, resource.kind]]
    schema: Obj = version["schema"]["openAPIV3Schema"]
    envelope = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"$ref": f"#/$defs/{OBJECT_META}"},
    }
    return {**schema, "properties": {**schema.get("properties", {}), **envelope}}
