"""Label and field selectors. Equal selectors compare and hash equal, however they were written."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from covey.api.errors import BadRequest
from covey.api.name_syntax import label_key_problem, label_value_problem
from covey.api.objects import Obj, dig, labels_of

MAX_SELECTOR_BYTES = 16 * 1024
_INTEGER = re.compile(r"[+-]?[0-9]{1,63}")  # int() alone would read the label value 1_0 as ten


class Op(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    ABSENT = "DoesNotExist"
    GREATER = "Gt"
    LESS = "Lt"


class Requirement(NamedTuple):
    key: str
    op: Op
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        op = self.op
        if op is Op.IN:
            return value in self.values
        if op is Op.NOT_IN:
            return value not in self.values
        if op is Op.EXISTS or op is Op.ABSENT:
            return (value is not None) == (op is Op.EXISTS)
        if not (value and self.values and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        have, bound = int(value), int(self.values[0])
        return have > bound if op is Op.GREATER else have < bound

    def __str__(self) -> str:
        one, many = _FORMATS[self.op]
        return (one if len(self.values) == 1 else many).format(self.key, ",".join(self.values))


_FORMATS = {  # with one value, and otherwise
    Op.IN: ("{}={}", "{} in ({})"),
    Op.NOT_IN: ("{}!={}", "{} notin ({})"),
    Op.EXISTS: ("{}", "{}"),
    Op.ABSENT: ("!{}", "!{}"),
    Op.GREATER: ("{}>{}", "{}>{}"),
    Op.LESS: ("{}<{}", "{}<{}"),
}


@dataclass(frozen=True, slots=True)
class Selector:
    """A label selector: all its requirements must hold. The empty selector matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> "Selector":
        return cls(tuple(sorted({r._replace(values=tuple(sorted(set(r.values)))) for r in requirements})))

    @classmethod
    def from_map(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, Op.IN, (value,)) for key, value in sorted(labels.items())))

    @classmethod
    def from_spec(cls, spec: Obj) -> "Selector":
        """Converts a LabelSelector, as upstream's LabelSelectorAsSelector does."""
        equal = cls.from_map(spec.get("matchLabels") or {}).requirements
        expressions = (
            Requirement(term["key"], Op(term["operator"]), tuple(term.get("values") or ()))
            for term in spec.get("matchExpressions") or ()
        )
        return cls.of((*equal, *expressions))

    @classmethod
    def parse(cls, text: str) -> "Selector":
        _check_size(text)
        return cls.of(map(_parse_requirement, _split_outside_parentheses(text))) if text.strip() else cls()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (a generator doubles the cost)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


_WORD = r"[^\s!=<>(),]"
_TERM = re.compile(
    rf"!\s*(?P<absent>{_WORD}+)"
    rf"|(?P<key>{_WORD}+)(?:\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*)"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?"
)
_OPS = {
    "=": Op.IN,
    "==": Op.IN,
    "in": Op.IN,
    "!=": Op.NOT_IN,
    "notin": Op.NOT_IN,
    ">": Op.GREATER,
    "<": Op.LESS,
}


def _check_size(text: str) -> None:
    if len(text) > MAX_SELECTOR_BYTES:
        raise BadRequest(f"selector is longer than {MAX_SELECTOR_BYTES} bytes")


def _split_outside_parentheses(text: str) -> list[str]:
    terms, start, depth = [], 0, 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            terms.append(text[start:position])
            start = position + 1
    return [*terms, text[start:]]


def _parse_requirement(term: str) -> Requirement:
    found = _TERM.fullmatch(term.strip())
    if found is None:
        raise BadRequest(f"unable to parse requirement: {term.strip()!r} is not a label selector")
    if found["sign"]:
        requirement = Requirement(found["key"], _OPS[found["sign"]], (found["value"],))
    elif found["word"]:
        values = tuple(value.strip() for value in found["values"].split(","))
        requirement = Requirement(found["key"], _OPS[found["word"]], values)
    else:
        requirement = Requirement(
            found["absent"] or found["key"], Op.ABSENT if found["absent"] else Op.EXISTS
        )
    for problem in (label_key_problem(requirement.key), *map(label_value_problem, requirement.values)):
        if problem:
            raise BadRequest(f"unable to parse requirement: {term.strip()!r}: {problem}")
    if requirement.op in (Op.GREATER, Op.LESS) and not requirement.values[0].isdigit():
        raise BadRequest(f"unable to parse requirement: {term.strip()!r}: the value must be an integer")
    return requirement


_UNSET = {"spec.unschedulable": "false", "spec.hostNetwork": "false", "status.successful": "0"}
#: Where selectors' names for fields are not the objects' own.
_PATHS = {"status.successful": "status.succeeded", "source": "source.component"}


def field_value(obj: Obj, field: str) -> str:
    """Returns a field as a field selector sees it: as text, and empty when unset."""
    value = dig(obj, *field.split("."))
    if field in _PATHS and obj["apiVersion"] in ("v1", "batch/v1"):
        value = dig(obj, *_PATHS[field].split("."))
    if value is None:
        return _UNSET.get(field, "")
    return value if isinstance(value, str) else str(value).lower()


class FieldTerm(NamedTuple):
    field: str
    equal: bool
    value: str

    def __str__(self) -> str:
        return self.field + ("=" if self.equal else "!=") + re.sub(r"[\\,=]", r"\\\g<0>", self.value)


_FIELD_TERM = re.compile(r",*([^!=,]+)(!=|==|=)((?:\\[\\,=]|[^\\,=])*)(?:,+|\Z)")


@dataclass(frozen=True, slots=True)
class FieldSelector:
    terms: tuple[FieldTerm, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "FieldSelector":
        _check_size(text)
        terms, position = set(), 0
        while position < len(text):
            found = _FIELD_TERM.match(text, position)
            if found is None or not found[1].strip():
                raise BadRequest(f"invalid selector: {text!r}; can't understand {text[position:]!r}")
            terms.add(FieldTerm(found[1].strip(), found[2] != "!=", re.sub(r"\\(.)", r"\1", found[3])))
            position = found.end()
        return cls(tuple(sorted(terms)))

    def matches(self, obj: Obj) -> bool:
        return all((field_value(obj, field) == value) == equal for field, equal, value in self.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __str__(self) -> str:
        return ",".join(map(str, self.terms))


@dataclass(frozen=True, slots=True)
class Scope:
    """Which objects of a resource a list or a watch covers."""

    namespace: str = ""
    labels: Selector = Selector()
    fields: FieldSelector = FieldSelector()

    @classmethod
    @lru_cache(maxsize=32)  # thousands of watchers may share one
    def parse(cls, namespace: str = "", labels: str = "", fields: str = "") -> "Scope":
        return cls(namespace, Selector.parse(labels), FieldSelector.parse(fields))

    def matches(self, obj: Obj) -> bool:
        in_namespace = not self.namespace or obj["metadata"].get("namespace") == self.namespace
        return in_namespace and self.labels.matches(labels_of(obj)) and self.fields.matches(obj)


EVERYTHING = Scope()
