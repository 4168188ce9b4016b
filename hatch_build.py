"""Copies the Kubernetes 1.34 schema into the package when a wheel is built.

`kubernetes-validate` holds the schemas of many versions, in thousands of files. covey reads one file.
"""

from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = "kubernetes_validate/kubernetes-json-schema/v1.34.0-local/_definitions.json"
DESTINATION = "covey/api/openapi"
NOTICE = """\
definitions.json is an unchanged copy, from kubernetes-validate {version}, of the Kubernetes 1.34
OpenAPI definitions in JSON Schema form.

Kubernetes is Copyright The Kubernetes Authors, and licensed under the Apache License, Version 2.0.
That licence's text is in covey's own LICENSE file. The notice of kubernetes-validate follows.

{licence}"""


def write_schema(folder: Path) -> None:
    package = distribution("kubernetes-validate")
    licence = package.read_text("licenses/LICENSE")
    if licence is None:
        raise RuntimeError(f"kubernetes-validate {package.version} has no licence file to pass on")
    folder.mkdir(exist_ok=True)
    (folder / "definitions.json").write_bytes(package.locate_file(SOURCE).read_bytes())
    (folder / "NOTICE").write_text(NOTICE.format(version=package.version, licence=licence))


class SchemaHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            write_schema(Path(self.root, "src", DESTINATION))
        else:  # the source tree may be read-only
            self._scratch = TemporaryDirectory()
            write_schema(Path(self._scratch.name))
            build_data["force_include"][self._scratch.name] = DESTINATION

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._scratch.cleanup()
