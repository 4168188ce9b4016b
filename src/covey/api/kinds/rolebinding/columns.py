"""The columns that `kubectl get` prints for the RoleBinding kind."""

from covey.api.columns import AGE, NAME, Column, computed, listed
from covey.api.objects import Obj, dig


def _subjects(name: str, kind: str) -> Column:
    def spell(subject: Obj) -> str:
        scope = f"{subject.get('namespace', '')}/" if kind == "ServiceAccount" else ""
        return f"{scope}{subject.get('name', '')}"

    def cell(binding: Obj) -> str:
        return ", ".join(
            spell(subject) for subject in listed(binding, "subjects") if subject.get("kind") == kind
        )

    return computed(name, cell).wide()


COLUMNS = [
    NAME,
    computed("Role", lambda obj: f"{dig(obj, 'roleRef', 'kind')}/{dig(obj, 'roleRef', 'name')}"),
    AGE,
    _subjects("Users", "User"),
    _subjects("Groups", "Group"),
    _subjects("ServiceAccounts", "ServiceAccount"),
]
