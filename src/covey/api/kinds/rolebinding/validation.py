"""Validates RoleBinding objects."""

from covey.api.kinds.loader import Validation
from covey.api.objects import Obj
from covey.api.resources import RBAC_GROUP
from covey.api.validation.formats import path_segment_problem
from covey.api.validation.metadata import subdomain_problem
from covey.api.validation.report import Report, items_with_paths


def validate_role_binding(binding: Obj, old: Obj | None, report: Report) -> None:
    reference, is_namespaced = binding["roleRef"], binding["kind"] == "RoleBinding"
    report.check_enum(reference, "apiGroup", "roleRef", (RBAC_GROUP,))
    report.check_enum(
        reference, "kind", "roleRef", ("Role", "ClusterRole") if is_namespaced else ("ClusterRole",)
    )
    report.check_required(reference, "name", "roleRef", path_segment_problem)
    if old and reference != old["roleRef"]:
        report.invalid("roleRef", reference, "cannot change roleRef")
    for subject, path in items_with_paths(binding, "subjects", ""):
        is_account = subject["kind"] == "ServiceAccount"
        report.check_enum(subject, "kind", path, ("ServiceAccount", "User", "Group"))
        report.check_required(subject, "name", path, subdomain_problem if is_account else None)
        report.check_enum(subject, "apiGroup", path, ("",) if is_account else (RBAC_GROUP,))
        if is_account and not is_namespaced:
            report.check_required(subject, "namespace", path)


VALIDATION = Validation(validate_role_binding, name=path_segment_problem)
