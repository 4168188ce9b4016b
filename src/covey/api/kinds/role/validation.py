"""Roles and their bindings."""

from covey.api.objects import Obj
from covey.api.validation.formats import path_segment_problem
from covey.api.validation.metadata import check_selector, subdomain_problem
from covey.api.validation.report import Report, each

_GROUP = "rbac.authorization.k8s.io"


def check_role(role: Obj, _: Obj | None, report: Report) -> None:
    for rule, path in each(role, "rules", ""):
        if not rule["verbs"]:
            report.required(f"{path}.verbs", "verbs must contain at least one value")
        if "nonResourceURLs" not in rule:
            for field, noun in (("apiGroups", "api group"), ("resources", "resource")):
                if field not in rule:
                    report.required(f"{path}.{field}", f"resource rules must supply at least one {noun}")
        elif role["kind"] == "Role":
            detail = "namespaced rules cannot apply to non-resource URLs"
            report.invalid(f"{path}.nonResourceURLs", rule["nonResourceURLs"], detail)
        elif rule.keys() & {"apiGroups", "resources", "resourceNames"}:
            detail = "rules cannot apply to both regular resources and non-resource URLs"
            report.invalid(f"{path}.nonResourceURLs", rule["nonResourceURLs"], detail)
    for selector, path in each(role.get("aggregationRule", {}), "clusterRoleSelectors", "aggregationRule"):
        check_selector(selector, path, report)


def check_binding(binding: Obj, old: Obj | None, report: Report) -> None:
    reference, is_namespaced = binding["roleRef"], binding["kind"] == "RoleBinding"
    report.choice(reference, "apiGroup", "roleRef", (_GROUP,))
    report.choice(
        reference, "kind", "roleRef", ("Role", "ClusterRole") if is_namespaced else ("ClusterRole",)
    )
    report.needs(reference, "name", "roleRef", path_segment_problem)
    if old and reference != old["roleRef"]:
        report.invalid("roleRef", reference, "cannot change roleRef")
    for subject, path in each(binding, "subjects", ""):
        is_account = subject["kind"] == "ServiceAccount"
        report.choice(subject, "kind", path, ("ServiceAccount", "User", "Group"))
        report.needs(subject, "name", path, subdomain_problem if is_account else None)
        report.choice(subject, "apiGroup", path, ("",) if is_account else (_GROUP,))
        if is_account and not is_namespaced:
            report.needs(subject, "namespace", path)
