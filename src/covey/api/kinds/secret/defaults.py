"""Sets Kubernetes' defaults for the Secret kind."""

from base64 import b64encode

from covey.api.objects import Obj


def _set_secret_defaults(secret: Obj) -> None:
    secret.setdefault("type", "Opaque")
    for key, text in secret.pop("stringData", {}).items():
        secret.setdefault("data", {})[key] = b64encode(text.encode()).decode()


DEFAULTS = {"api.core.v1.Secret": _set_secret_defaults}
