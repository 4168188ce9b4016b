"""Writes YAML that kubectl reads back as the same value, as do readers of YAML 1.1 and 1.2."""

import re
from typing import Any

import yaml

from covey.api.manifest.yaml_scalars import resolve
from covey.api.objects import Obj

# Readers disagree on what is a number or a date, so whatever starts like one is quoted.
_STARTS_LIKE_A_NUMBER = re.compile(r"[-+]?[0-9._]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        """Escapes text that holds an unprintable character, so that it cannot control a terminal."""
        self.allow_unicode = text.isprintable()
        super().write_double_quoted(text, split)
        self.allow_unicode = True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, _style(text))


def _style(text: str) -> str | None:
    """Returns the quoting style for a string, or None to let PyYAML choose."""
    if not text.replace("\n", "").isprintable():
        return '"'
    if "\n" in text:
        return "|" if text.strip() else '"'
    return '"' if _STARTS_LIKE_A_NUMBER.match(text) or resolve(text, None, plain=True) != text else None


_Dumper.add_representer(str, _represent_text)


def write_yaml(obj: Obj) -> str:
    """One document, with its keys in their order and no line folded."""
    return yaml.dump(obj, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
