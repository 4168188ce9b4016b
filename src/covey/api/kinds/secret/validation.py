"""ConfigMaps and Secrets."""

from base64 import b64decode

import orjson

from covey.api.objects import Obj, annotations_of
from covey.api.validation.formats import config_key_problem
from covey.api.validation.report import Report

MAX_DATA_BYTES = 1024 * 1024
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_JSON_KEYS = {"kubernetes.io/dockercfg": ".dockercfg", "kubernetes.io/dockerconfigjson": ".dockerconfigjson"}
_REQUIRED_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
    **{kind: (key,) for kind, key in _JSON_KEYS.items()},
}


def check_config_map(obj: Obj, old: Obj | None, report: Report) -> None:
    text, binary = obj.get("data", {}), obj.get("binaryData", {})
    size = sum(len(value.encode()) for value in text.values()) + _decoded_size(binary)
    _check_data(obj, old, ("data", "binaryData"), size, report)
    for key in text.keys() & binary.keys():
        report.invalid(f"data[{key}]", key, "duplicate of key present in binaryData")


def check_secret(obj: Obj, old: Obj | None, report: Report) -> None:
    data, kind = obj.get("data", {}), obj["type"]
    _check_data(obj, old, ("data",), _decoded_size(data), report)
    if old:
        report.immutable(obj, old, "type", "")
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


def _decoded_size(encoded: dict[str, str]) -> int:
    return sum(len(value.rstrip("=")) * 3 // 4 for value in encoded.values())


def _is_json_object(data: bytes) -> bool:
    try:
        return isinstance(orjson.loads(data), dict)
    except orjson.JSONDecodeError:
        return False


def _check_data(obj: Obj, old: Obj | None, fields: tuple[str, ...], size: int, report: Report) -> None:
    for field in fields:
        for key in obj.get(field, ()):
            report.text(f"{field}[{key[:253]}]", key, config_key_problem)
    if size > MAX_DATA_BYTES:
        report.too_long("data", MAX_DATA_BYTES)
    if old and old.get("immutable"):
        for field in ("immutable", *fields):
            if obj.get(field) != old.get(field):
                report.forbidden(field, "field is immutable when `immutable` is set")
