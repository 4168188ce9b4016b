"""Sets Kubernetes' defaults for the RoleBinding kind."""

from covey.api.objects import Obj
from covey.api.resources import RBAC_GROUP


def _set_subject_defaults(subject: Obj) -> None:
    if subject["kind"] in ("User", "Group"):
        subject.setdefault("apiGroup", RBAC_GROUP)


def _set_role_ref_defaults(reference: Obj) -> None:
    reference["apiGroup"] = reference["apiGroup"] or RBAC_GROUP


DEFAULTS = {"api.rbac.v1.Subject": _set_subject_defaults, "api.rbac.v1.RoleRef": _set_role_ref_defaults}
