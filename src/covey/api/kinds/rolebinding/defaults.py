"""Sets Kubernetes' defaults for the RoleBinding kind."""

from covey.api.objects import Obj
from covey.api.resources import RBAC_GROUP


def _subject(subject: Obj) -> None:
    if subject["kind"] in ("User", "Group"):
        subject.setdefault("apiGroup", RBAC_GROUP)


def _role_ref(reference: Obj) -> None:
    reference["apiGroup"] = reference["apiGroup"] or RBAC_GROUP


DEFAULTS = {"api.rbac.v1.Subject": _subject, "api.rbac.v1.RoleRef": _role_ref}
