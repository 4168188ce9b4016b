"""Turns the bytes of a manifest into objects, as `kubectl apply -f` does."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from covey.api.errors import BadRequest, CoveyError
from covey.api.manifest.yaml_scalars import as_value
from covey.api.objects import MAX_DEPTH, Obj, is_deeper_than

_SEPARATOR = re.compile(r"^---(.*)\n", re.MULTILINE)
_SPACE = re.compile(r"[ \t\r\n]*")


@dataclass(frozen=True, slots=True)
class Document:
    """One object. It has an apiVersion, a kind and a metadata.name, all of them text."""

    obj: Obj
    source: str
    index: int  # from 1, not counting empty documents
    item: int | None = None  # from 1, within a List

    @property
    def where(self) -> str:
        return f"{self.source}, document {self.index}" + (f", item {self.item}" if self.item else "")


class _ParseError(Exception):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(f"line {line}: {cause}")


def parse_manifests(data: bytes, source: str, *, generate_name: bool = False) -> list[Document]:
    """Returns the objects in a file. Raises CoveyError, which names the document and the cause.

    With `generate_name`, metadata.generateName may stand in for the name, as it does in Helm's hooks.
    """
    documents: list[Document] = []
    index = 1
    try:
        for value in _values(_decode(data)):
            if value is not None:
                documents += _objects(value, source, index, generate_name)
                index += 1
    except _ParseError as error:
        raise CoveyError(f"{source}, document {index}, {error}") from None
    return documents


def parse_yaml(data: bytes, repeated: list[str] | None = None) -> Any:
    """Parses a YAML or JSON request body, or raises BadRequest. `repeated` collects duplicate YAML keys."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return _yaml(_decode(data), 1, repeated)
        except _ParseError as error:
            raise BadRequest(f"error decoding YAML: {error}") from None
    if is_deeper_than(value, MAX_DEPTH):
        raise BadRequest(f"error decoding YAML: nested more than {MAX_DEPTH} levels deep")
    return value


def _decode(data: bytes) -> str:
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")


def _values(text: str) -> Iterator[Any]:
    """Yields each document. As in kubectl, text that starts as JSON may prove YAML until two values parse."""
    position, count = 0, 0
    is_json = text.lstrip().startswith("{")
    while is_json and (start := _skip_space(text, position)) < len(text):
        try:
            value, end = _json(text, start)
        except _ParseError as not_json:
            if count > 1:
                raise
            try:
                yield from _yaml_values(text, position)
            except _ParseError:
                raise not_json from None
            return
        yield value
        position, count = end, count + 1
    if not is_json:
        yield from _yaml_values(text, 0)


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position


def _json(text: str, start: int) -> tuple[Any, int]:
    def number(digits: str) -> Any:
        return as_value(int(digits) if digits.lstrip("-").isdigit() else float(digits))

    try:
        decoder = json.JSONDecoder(parse_float=number, parse_int=number, parse_constant=number)
        value, end = decoder.raw_decode(text, start)
        if is_deeper_than(value, MAX_DEPTH):
            raise RecursionError
    except json.JSONDecodeError as error:
        raise _ParseError(f"invalid JSON: {error.msg}", error.lineno) from None
    except (ValueError, OverflowError, RecursionError) as error:
        cause = f"nested more than {MAX_DEPTH} levels deep" if isinstance(error, RecursionError) else error
        raise _ParseError(f"invalid JSON: {cause}", text.count("\n", 0, start) + 1) from None
    # Half of a surrogate pair cannot be stored as UTF-8.
    return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False))), end


def _yaml_values(text: str, start: int) -> Iterator[Any]:
    """Yields each YAML document. As kubectl does, it splits at every `---` line before parsing."""
    line = text.count("\n", 0, start) + 1
    text = text[start:].replace("\r\n", "\n").removesuffix("\n") + "\n"
    position = 0
    for separator in _SEPARATOR.finditer(text):
        document = text[position : separator.start()]
        yield _yaml(document, line)
        line += document.count("\n")
        if (rest := separator[1].strip()) and not rest.startswith("#"):
            raise _ParseError(f"only a comment may follow the separator ---, not {rest[:40]!r}", line)
        position, line = separator.end(), line + 1
    yield _yaml(text[position:], line)


def _yaml(text: str, first_line: int, repeated: list[str] | None = None) -> Any:
    from covey.api.manifest.yaml_reader import (  # JSON bodies and most commands need no PyYAML
        YamlError,
        read_yaml,
    )

    try:
        return read_yaml(text.removeprefix("\ufeff"), repeated)
    except YamlError as error:
        raise _ParseError(str(error), first_line + error.line) from None


def _objects(value: Any, source: str, index: int, generate_name: bool) -> list[Document]:
    if _is_list(value):
        documents = [Document(obj, source, index, item) for item, obj in enumerate(_items(value), 1)]
    else:
        documents = [Document(value, source, index)]
    for document in documents:
        if problem := _problem(document.obj, generate_name):
            raise CoveyError(f"{document.where}: {problem}")
    return documents


def _is_list(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("kind"), str) or not value.get("apiVersion"):
        return False
    return "items" in value and isinstance(value["items"], list | None)


def _items(listing: Obj) -> Iterator[Any]:
    """Yields the items of a List. Those of a typed list, such as a PodList, may omit their type."""
    for item in listing.get("items") or ():
        if isinstance(item, dict) and not item.get("kind") and not item.get("apiVersion"):
            item = {**item, "apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
        yield from _items(item) if _is_list(item) else [item]


def _problem(obj: Any, generate_name: bool) -> str | None:
    if not isinstance(obj, dict):
        found = "a list" if isinstance(obj, list) else repr(obj)[:60]
        return f"expected an object with apiVersion and kind, but found {found}"
    meta = obj.get("metadata") or {}
    if not isinstance(meta, dict):
        return "metadata must be an object"
    name = meta.get("name") or meta.get("generateName") if generate_name else meta.get("name")
    fields = {"apiVersion": obj.get("apiVersion"), "kind": obj.get("kind"), "metadata.name": name}
    for field, value in (*fields.items(), ("metadata.namespace", meta.get("namespace"))):
        if not isinstance(value, str | None):
            return f"{field} must be text, but reads as {json.dumps(value)[:60]}; quote it"
    return next((f"{field} is not set" for field, value in fields.items() if not value), None)
