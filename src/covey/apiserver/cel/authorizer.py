"""The `authorizer` variable. Only the API server knows the roles, so an expression's checks are noted, and it
runs again with their answers."""

from typing import Any

import orjson

from covey.apiserver.cel.libraries import Library

#: By check, as JSON. Both belong to the request that is being evaluated.
answers: dict[str, bool] = {}
unanswered: set[str] = set()


def _check(builder: dict[str, Any], verb: str) -> dict[str, bool]:
    question = orjson.dumps(builder | {"verb": verb}, option=orjson.OPT_SORT_KEYS).decode()
    if question not in answers:
        unanswered.add(question)
    return {"allowed": answers.get(question, False)}


_FIELDS = {"resource": "plural"} | {
    name: name
    for name in ("path", "group", "subresource", "namespace", "name", "fieldSelector", "labelSelector")
}

FUNCTIONS: Library = {
    **{
        f"map .{function}(map, string)": lambda builder, value, field=field: builder | {field: value}
        for function, field in _FIELDS.items()
    },
    "map .serviceAccount(map, string, string)": lambda _, namespace, name: {"account": [namespace, name]},
    "map .check(map, string)": _check,
    "bool .allowed(map)": lambda decision: decision["allowed"],
    "string .reason(map)": lambda _: "",
    "bool .errored(map)": lambda _: False,
    "string .error(map)": lambda _: "",
}
