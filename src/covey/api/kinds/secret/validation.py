"""Validates Secret objects."""

from base64 import b64decode

import orjson

from covey.api.kinds.configmap.validation import decoded_size, validate_data
from covey.api.kinds.loader import Validation
from covey.api.objects import Obj, annotations_of
from covey.api.validation.report import Report

_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_JSON_KEYS = {"kubernetes.io/dockercfg": ".dockercfg", "kubernetes.io/dockerconfigjson": ".dockerconfigjson"}
_REQUIRED_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
    **{kind: (key,) for kind, key in _JSON_KEYS.items()},
}


def validate_secret(obj: Obj, old: Obj | None, report: Report) -> None:
    data, kind = obj.get("data", {}), obj["type"]
    validate_data(obj, old, ("data",), decoded_size(data), report)
    if old:
        report.check_immutable(obj, old, "type", "")
    for key in _REQUIRED_KEYS.get(kind, ()):
        if key not in data or (key == "ssh-privatekey" and not data[key]):
            report.required(f"data[{key}]")
    if kind == "kubernetes.io/basic-auth" and not {"username", "password"} & data.keys():
        report.required("data[username]", "or data[password]")
    if (json_key := _JSON_KEYS.get(kind)) in data and not _is_json_object(b64decode(data[json_key])):
        report.invalid(f"data[{json_key}]", "<secret contents redacted>", "must be a JSON object")
    if kind == "kubernetes.io/service-account-token":
        if not annotations_of(obj).get(_ACCOUNT_NAME):
            report.required(f"metadata.annotations[{_ACCOUNT_NAME}]")
        report.warn("type", "covey puts no token in this Secret; use `kubectl create token`")


def _is_json_object(data: bytes) -> bool:
    try:
        return isinstance(orjson.loads(data), dict)
    except orjson.JSONDecodeError:
        return False


VALIDATION = Validation(validate_secret)
