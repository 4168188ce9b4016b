"""How kubectl 1.34 reads YAML. tests/upstream holds kubectl itself to the same tables."""
# ruff: noqa: E501 (a row a line)

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"

# fmt: off
#: What follows `value: ` -> what it reads as
VALUES = {
    "[yes, no, on, Off, y, N, TRUE, yEs, 'yes']": [True, False, True, False, True, False, True, "yEs", "yes"],
    "[~, null, Null, nULL, '']": [None, None, None, "nULL", ""],
    "[0644, 0o644, 0O7, 089, 00, -010, 0x1F, 0X1f, -0x1F, 0b11, 0o8, 0x]": [420, 420, 7, 89, 0, -8, 31, 31, -31, 3, "0o8", "0x"],
    "[1_000, 1_, _1, +1, 1e3, 12e03, 1.0, 1., .5, 1.10, -1.5e-1, 1e, 1e999, ., -]": [1000, 1, "_1", 1, 1000, 12000, 1, 1, 0.5, 1.1, -0.15, "1e", "1e999", ".", "-"],
    "[9223372036854775807, 1.0e+30, 1.2.3, ٣]": [2**63 - 1, 1e30, "1.2.3", "٣"],
    "22:22": "22:22",
    "2024-01-02": "2024-01-02",
    "2024-01-02T03:04:05Z": "2024-01-02T03:04:05Z",
    "=": "=",
    "<<": "<<",
    "{on: 1, n: 2, 010: 3, 1.50: 4, 1e7: 5, 'on': 6}": {"true": 1, "false": 2, "8": 3, "1.5": 4, "1e+07": 5, "on": 6},
    "{a: 1, a: 2}": {"a": 2},
    "{<<: {a: 1}, a: 2}": {"a": 2},
    "{a: 2, <<: {a: 1}}": {"a": 1},
    "{<<: [{a: 1}, {a: 2, b: 3}]}": {"a": 1, "b": 3},
    "{'<<': {a: 1}}": {"<<": {"a": 1}},
    "[&a 1, *a, &a 2, *a]": [1, 1, 2, 2],
    "[&m {a: 1}, {<<: *m, b: 2}, *m]": [{"a": 1}, {"a": 1, "b": 2}, {"a": 1}],
    "!!binary aGk=": "hi",
    "[!foo bar, !foo 1, !!str 1, !!int '2', !!float 3, !foo {a: 1}]": ["bar", "1", "1", 2, 3, {"a": 1}],
    "|\n  no final newline": "no final newline\n",
    "|+\n  kept\n\n": "kept\n\n",
    "|\r\n  a\r\n  b\r\n": "a\nb\n",
    "|\n  ---\n  indented": "---\nindented\n",
    '"é it\\\'s \\\\/ \\u00e9"': "é it's \\/ é",
    "1\n...": 1,
}

#: What follows `value: ` -> a part of covey's message
BAD_VALUES = {
    ".inf": "line 4: JSON cannot hold the number inf",
    ".NaN": "JSON cannot hold the number nan",
    '"é a\\/b"': "unknown escape character",
    "{~: 1}": "a key cannot be null",
    "{{ .Values.x }}": "unrendered {{ template }}",
    "*nowhere": "anchor 'nowhere' is unknown",
    "&a [*a]": "anchor 'a' contains itself",
    "{<<: 1}": "map merge requires map",
    "!!int x": "cannot decode 'x' as a !!int",
    "!!binary '*'": "invalid base64",
    "\n\ta: 1": "line 5: found character that cannot start any token",
    "é\x00": "line 4: control characters are not allowed",
    "1\n--- {a: 1}": "line 5: only a comment may follow the separator",
}

_A, _B = HEAD, HEAD.replace("name: a", "name: b")
_JSON = '{\n\t"apiVersion": "example.com/v1",\n\t"kind": "Thing",\n\t"metadata": {"name": "%s"}%s\n}'
_ITEM = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: %s}}"

#: What the file is -> (its bytes, the `value` of its first object). Each holds objects `a` and `b`.
FILES = {
    "empty documents": (f"---\n# only a comment\n---\n{_A}---\n\n--- # b\n{_B}---".encode(), None),
    "CRLF": (f"{_A}value: x\n---\n{_B}".replace("\n", "\r\n").encode(), "x"),
    "UTF-8 with a BOM": (f"{_A}value: é\n---\n{_B}".encode("utf-8-sig"), "é"),
    "two files with BOMs, joined": (f"\ufeff{_A}---\n\ufeff{_B}".encode(), None),
    "UTF-16, little-endian": (f"\ufeff{_A}value: é\n---\n{_B}".encode("utf-16-le"), "é"),
    "UTF-16, big-endian": (f"\ufeff{_A}value: é\n---\n{_B}".encode("utf-16-be"), "é"),
    "Latin-1": (f"{_A}value: café\n---\n{_B}".encode("latin-1"), "caf\ufffd"),
    "JSON stream": ((_JSON % ("a", ', "value": ["\\ud83d\\ude00 \\ud83d a\\/b", 1.0]') + _JSON % ("b", "")).encode(), ["😀 \ufffd a/b", 1]),
    "JSON, then YAML": (f"{_JSON % ('a', '')}\n---\n{_B}".encode(), None),
    "flow YAML": (f"{_ITEM % 'a'}\n---\n{_ITEM % 'b'}".encode(), None),
    "List": (f"apiVersion: v1\nkind: List\nitems: [{_ITEM % 'a'}, {_ITEM % 'b'}]".encode(), None),
    "typed list": (b"apiVersion: example.com/v1\nkind: ThingList\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]", None),
}
# fmt: on
