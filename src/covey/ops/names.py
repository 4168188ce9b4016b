"""How messages name objects."""

from collections.abc import Sequence

from covey.api.objects import Obj, name_of, namespace_of


def reference_to(obj: Obj) -> str:
    """Return `KIND/NAME`, as commands take it."""
    return f"{obj['kind'].lower()}/{name_of(obj)}"


def display_name(obj: Obj) -> str:
    """Return `KIND/NAME`, followed by the namespace unless that is `default`."""
    where = "" if namespace_of(obj) in ("", "default") else f" (in {namespace_of(obj)})"
    return reference_to(obj) + where


def join_names(names: Sequence[str], most: int = 5) -> str:
    """List the first names and count the rest, as in `web-0, web-1 and 4 more`."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
