"""Kubernetes 1.34's JSON schemas, which `hatch_build.py` puts in the package when it is built."""

from functools import cache
from pathlib import Path

import orjson

from covey.api.crds import served_version
from covey.api.errors import CoveyError
from covey.api.objects import Obj
from covey.api.resources import Resource

OBJECT_META = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"


@cache
def definitions() -> dict[str, Obj]:
    path = Path(__file__).parent / "openapi/definitions.json"
    try:
        return orjson.loads(path.read_bytes())["$defs"]  # type: ignore[no-any-return]
    except FileNotFoundError:
        raise CoveyError(f"{path} is missing: install covey with pip, which writes it") from None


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
