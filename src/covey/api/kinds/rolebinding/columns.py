"""The columns that `kubectl get` prints for the RoleBinding kind."""

from covey.api.columns import AGE, NAME, Column, computed_column, list_at
from covey.api.objects import Obj, dig


def _subjects(name: str, kind: str) -> Column:
    def format_subject(subject: Obj) -> str:
        scope = f"{subject.get('namespace', '')}/" if kind == "ServiceAccount" else ""
        return f"{scope}{subject.get('name', '')}"

    def cell(binding: Obj) -> str:
        return ", ".join(
            format_subject(subject) for subject in list_at(binding, "subjects") if subject.get("kind") == kind
        )

    return computed_column(name, cell).wide()


COLUMNS = [
    NAME,
    computed_column("Role", lambda obj: f"{dig(obj, 'roleRef', 'kind')}/{dig(obj, 'roleRef', 'name')}"),
    AGE,
    _subjects("Users", "User"),
    _subjects("Groups", "Group"),
    _subjects("ServiceAccounts", "ServiceAccount"),
]
