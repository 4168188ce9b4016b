"""Compiles and evaluates expressions. It is the only module that knows the CEL library."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

from covey.apiserver.cel import authorizer, libraries
from covey.apiserver.cel.tokens import with_optional_results
from covey.apiserver.cel.values import as_message

_CONFIG = "extensions: [{name: sets}, {name: two-var-comprehensions}]"
_TYPES = {name: getattr(cel.Type, name.upper()) for name in ("bool", "int", "double", "string", "dyn")}
_TYPES |= {"list": cel.Type.List(cel.Type.DYN), "map": cel.Type.Map(cel.Type.DYN, cel.Type.DYN)}


class CelError(Exception):
    """An expression does not compile, or failed as it ran."""


def check(expression: str, variables: tuple[str, ...], result: str = "dyn") -> None:
    """Raises CelError unless the expression compiles, and can give a `result`."""
    found = _compile(expression, variables).return_type()
    if result != "dyn" and found not in (_TYPES[result], cel.Type.DYN):
        raise CelError(f"must evaluate to {result}")


def evaluate(expression: str, data: Mapping[str, Any]) -> Any:
    compiled = _compile(expression, tuple(data))
    try:
        value = compiled.eval(data=data)
        if value.type() == cel.Type.ERROR:
            raise CelError(_tidy(value.value()))
        return value.plain_value()
    except RuntimeError as error:
        raise CelError(_tidy(error)) from None


@lru_cache(maxsize=4096)
def _compile(expression: str, variables: tuple[str, ...]) -> cel.Expression:
    environment, source = _environment(variables), with_optional_results(expression)
    try:
        return environment.compile(source)
    except RuntimeError as error:
        # The checker refuses `1 < 1.5`, which Kubernetes allows.
        overloads = re.findall(r"ERROR: .*", str(error))
        if all(
            re.search(r"'_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'", e) for e in overloads
        ):
            return environment.compile(source, disable_check=True)
        raise CelError(f"compilation failed: {_tidy(error)}") from None


@cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional(), _kubernetes()]
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_CONFIG),
        variables=dict.fromkeys(variables, cel.Type.DYN),
        extensions=extensions,
    )


@cache
def _kubernetes() -> cel.CelExtension:
    overloads = defaultdict(list)
    for signature, function in (libraries.FUNCTIONS | authorizer.FUNCTIONS).items():
        result, name, *parameters = re.findall(r"[\w.]+", signature)
        overloads[name.removeprefix(".")].append(
            cel.Overload(
                signature,
                _TYPES[result],
                [_TYPES[each] for each in parameters],
                is_member=name.startswith("."),
                impl=_taking_plain_values(function),
            )
        )
    return cel.CelExtension("kubernetes", [cel.FunctionDecl(*each) for each in overloads.items()])


def _taking_plain_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: as_message(function(*map(_plain, arguments)))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.plain_value() if hasattr(value, "plain_value") else value


def _tidy(error: object) -> str:
    text = re.sub(r"^[A-Z_]+: (?=.)| \[[A-Z_]+\]$", "", str(error).strip(), count=2)
    return re.sub(r'Key not found in map : "?([^"]*)"?', r"no such key: \1", text)
