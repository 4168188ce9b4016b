"""Checks the arguments of public methods against their annotations, so that a mistake names its argument."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

_P = ParamSpec("_P")
_T = TypeVar("_T")
#: Python's own conventions: any integer is a flag, and any real number is a float.
_WIDENED: dict[object, type] = {bool: Integral, int: Integral, float: Real}


def check_argument_types(function: Callable[_P, _T]) -> Callable[_P, _T]:
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        __tracebackhide__ = True
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{function.__qualname__}(): {error}") from None
        for name, argument in given.items():
            parameter = signature.parameters[name]
            if parameter.annotation is parameter.empty or (argument is None and not parameter.default):
                continue
            for value in argument if parameter.kind is parameter.VAR_POSITIONAL else (argument,):
                if not _is_instance(value, parameter.annotation):
                    wanted, found = _describe(parameter.annotation), type(value).__name__
                    raise TypeError(f"{function.__qualname__}(): {name} must be {wanted}, not {found}")
        return function(*args, **kwargs)

    return checked


def _is_instance(value: object, annotation: Any) -> bool:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_is_instance(value, part) for part in parts)
    if origin is Mapping and isinstance(value, Mapping):
        return all(_is_instance(k, parts[0]) and _is_instance(v, parts[1]) for k, v in value.items())
    return annotation is Any or isinstance(value, origin or _WIDENED.get(annotation, annotation))


def _describe(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(_describe(part) for part in parts if part is not NoneType)
    if origin is Mapping and parts[1] is not Any:
        return f"a mapping of {_describe(parts[0])} to {_describe(parts[1])}"
    return "a mapping" if origin is Mapping else str((origin or annotation).__name__)
