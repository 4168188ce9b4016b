"""Converts the usual values of flags without pydantic, which Typer imports for the job in about 0.1 s.

This replaces a private part of Typer, so it applies only to the versions that it was tested with. Any value
that could be wrong goes to Typer, which words the error.
"""

import os
from collections.abc import Iterable
from enum import StrEnum
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

_TESTED_VERSIONS = ("0.29.",)
_UNCONSTRAINED = {
    **dict.fromkeys(("parser", "min", "max", "path_type"), None),
    **dict.fromkeys(("exists", "writable", "resolve_path", "allow_dash"), False),
    **dict.fromkeys(("file_okay", "dir_okay", "readable"), True),
}


class PlainCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        skip_pydantic(self.get_params(ctx))
        return super().parse_args(ctx, args)


class PlainGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        skip_pydantic(self.get_params(ctx))
        return super().parse_args(ctx, args)


def skip_pydantic(parameters: Iterable[Any]) -> None:
    if typer.__version__.startswith(_TESTED_VERSIONS):
        for parameter in parameters:
            parameter._runtime_param = SimpleNamespace(coerce=partial(_coerce, parameter.type_descriptor))


def _coerce(descriptor: Any, value: Any, param: Any, ctx: Any) -> Any:
    if value is None:
        return () if descriptor.is_list else None
    info = descriptor.parameter_info
    if all(getattr(info, name) is default for name, default in _UNCONSTRAINED.items()):
        if not descriptor.is_list:
            if (plain := _plain(descriptor.annotation, value)) is not None:
                return plain
        elif isinstance(value, list | tuple):
            items = [_plain(get_args(descriptor.annotation)[0], item) for item in value]
            if None not in items:
                return items
    param._runtime_param = None
    return param.get_runtime_param().coerce(value, param=param, ctx=ctx)


def _plain(kind: Any, value: Any) -> Any:
    """The value as a `kind`, or None if Typer has to decide."""
    if type(value) is kind:
        return value
    if not isinstance(value, str):
        return None
    if kind is Path:
        return Path(value) if os.access(value, os.R_OK) or not os.path.exists(value) else None
    if kind is int:
        return int(value) if value.isascii() and value.isdigit() and len(value) < 10 else None
    is_choice = isinstance(kind, type) and issubclass(kind, StrEnum)
    return next((choice for choice in kind if choice == value), None) if is_choice else None
