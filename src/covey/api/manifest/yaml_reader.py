"""Builds one YAML document's value from libyaml's events, as kubectl would, in bounded time and memory."""

import re
from typing import Any, NamedTuple

import yaml

from covey.api.manifest import yaml_scalars
from covey.api.manifest.duplicate_keys import MAX_REPEATED
from covey.api.objects import MAX_DEPTH, Obj, clone

#: Both count an alias as all that it stands for.
MAX_VALUES = 250_000
MAX_ALIASED_BYTES = 3 * 1024 * 1024

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_ESCAPED_QUOTES = 100


class YamlError(Exception):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line  # from 0


class _Anchored(NamedTuple):
    value: Any
    values: int
    text_bytes: int
    height: int


def read_yaml(text: str, repeated: list[str] | None = None) -> Any:
    """Parses one document, or raises YamlError. `repeated` collects duplicate keys."""
    for _ in range(_MAX_ESCAPED_QUOTES):
        try:
            builder = _Builder(text)
            value = builder.document()
            if repeated is not None:
                repeated += builder.repeated[:MAX_REPEATED]
            return value
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            assert mark is not None
            if "unknown escape" not in str(error.problem) or not text.startswith("\\'", mark.index):
                cause = f"{error.problem} {error.context or ''}".strip()
                raise YamlError(cause + _hint(text, mark.index), mark.line) from None
            # kubectl reads \' between double quotes as an apostrophe, and libyaml cannot be told to.
            text, line = text[: mark.index] + text[mark.index + 1 :], mark.line
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position)
            raise YamlError(f"control characters are not allowed (U+{error.character:04X})", line) from None
    raise YamlError("too many escaped apostrophes; write ' in place of \\'", line)


def _hint(text: str, position: int) -> str:
    """Returns advice about a tab, backtick or no-break space, which libyaml's messages do not name."""
    character = text[position : position + 1]
    if character == "\t":
        return "; indent with spaces, not tabs"
    if character == "`":
        return "; remove the Markdown backticks"
    if (index := text.rfind("\u00a0", max(position - 200, 0), position + 1)) >= 0:
        return f"; there is a no-break space (U+00A0) after {text[:index].rpartition(chr(10))[2][-30:]!r}"
    return ""


class _Builder:
    def __init__(self, text: str) -> None:
        self.repeated: list[str] = []
        self._text = text
        self._parser: Any = _Loader(text)
        self._event: Any = None
        self._anchors: dict[str, _Anchored | None] = {}  # None while the value is still being read
        self._values = self._text_bytes = self._aliased_bytes = self._deepest = 0

    def document(self) -> Any:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        try:
            value = self._value(self._next(), 0)
            self._next()
            if not isinstance(self._next(), yaml.StreamEndEvent):
                raise ValueError(
                    "found a second document; put a line of --- between them, ended by LF or CRLF"
                )
        except ValueError as error:
            raise YamlError(str(error), self._event.start_mark.line) from None
        return clone(value) if self._anchors else value

    def _next(self) -> Any:
        self._event = self._parser.get_event()
        return self._event

    def _value(self, event: Any, depth: int) -> Any:
        node = self._node(event, depth)
        return node if isinstance(node, str | dict | list) else yaml_scalars.as_value(node)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth)
        if event.anchor is None:
            return self._content(event, depth)
        self._anchors[event.anchor] = None
        values, text_bytes, deepest = self._values, self._text_bytes, self._deepest
        self._deepest = depth
        value = self._content(event, depth)
        anchored = _Anchored(
            value, self._values - values, self._text_bytes - text_bytes, self._deepest - depth
        )
        self._anchors[event.anchor] = self._anchors[event.anchor] or anchored
        self._deepest = max(self._deepest, deepest)
        return value

    def _alias(self, name: str, depth: int) -> Any:
        anchored = self._anchors.get(name)
        if anchored is None:
            raise ValueError(
                f"anchor {name!r} {'contains itself' if name in self._anchors else 'is unknown'}"
            )
        self._text_bytes += anchored.text_bytes
        self._aliased_bytes += anchored.text_bytes
        if self._aliased_bytes > MAX_ALIASED_BYTES:
            raise ValueError(f"aliases expand to more than {MAX_ALIASED_BYTES} bytes")
        self._count(anchored.values, depth + anchored.height)
        return anchored.value

    def _count(self, values: int, depth: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise ValueError(f"more than {MAX_VALUES} values, with aliases expanded")
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise ValueError(f"nested more than {MAX_DEPTH} levels deep")

    def _content(self, event: Any, depth: int) -> Any:
        self._count(1, depth)
        if isinstance(event, yaml.ScalarEvent):
            return self._scalar(event)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1)
        items = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.append(self._value(event, depth + 1))
        return items

    def _scalar(self, event: Any) -> yaml_scalars.Scalar:
        self._text_bytes += len(event.value)
        if event.style == '"' and "/" in event.value:
            written = self._text[event.start_mark.index : event.end_mark.index]
            if "\\/" in re.findall(r"\\.", written):
                raise ValueError("found unknown escape character; write / in place of \\/")
        return yaml_scalars.resolve(event.value, event.tag, plain=not event.style)

    def _mapping(self, depth: int) -> Obj:
        mapping: Obj = {}
        written = set()  # a key may override one that was merged in
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._node(event, depth)
            if isinstance(key, dict | list):
                raise ValueError("a key cannot be a map or a list; is this an unrendered {{ template }}?")
            if key == "<<" and _is_merge(event):
                _merge(mapping, self._value(self._next(), depth))
            else:
                name = yaml_scalars.as_key(key)
                if name in written:
                    self.repeated.append(name[:256])
                written.add(name)
                mapping[name] = self._value(self._next(), depth)
        return mapping


def _is_merge(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and (
        event.implicit[0] or event.tag == "tag:yaml.org,2002:merge"
    )


def _merge(mapping: Obj, sources: Any) -> None:
    """Applies a `<<` merge as kubectl does: unlike standard YAML, it overwrites earlier keys."""
    for source in reversed(sources) if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise ValueError("map merge requires map or sequence of maps as the value")
        mapping.update(source)
