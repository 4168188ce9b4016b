"""Sets Kubernetes' defaults for the CustomResourceDefinition kind."""

from covey.api.decoding.defaulting import default_fields
from covey.api.objects import Obj, dig


def _set_crd_spec_defaults(spec: Obj) -> None:
    names = spec["names"]
    if names["kind"]:
        default_fields(singular=names["kind"].lower(), listKind=f"{names['kind']}List")(names)
    conversion = spec.setdefault("conversion", {"strategy": "None"})
    dig(conversion, "webhook", "clientConfig", "service", default={}).setdefault("port", 443)


DEFAULTS = {
    "apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinitionSpec": _set_crd_spec_defaults
}
