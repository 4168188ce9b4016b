"""Sets Kubernetes' defaults for the CustomResourceDefinition kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj


def _crd_spec(spec: Obj) -> None:
    names = spec["names"]
    if names["kind"]:
        default_fields(singular=names["kind"].lower(), listKind=f"{names['kind']}List")(names)
    spec.setdefault("conversion", {"strategy": "None"})


DEFAULTS = {"apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinitionSpec": _crd_spec}
