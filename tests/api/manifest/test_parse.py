import io
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from covey.api.errors import BadRequest, CoveyError
from covey.api.manifest.parse import parse_manifests, parse_yaml
from covey.ops.manifest_files import read_manifests
from tests.api.manifest.yaml_cases import BAD_VALUES, FILES, HEAD, VALUES
from tests.api.validation.cases import short


def parse(text):
    return parse_manifests(text.encode(), "app.yaml")


@pytest.mark.parametrize(("text", "value"), VALUES.items(), ids=short)
def test_values_read_as_kubectl_reads_them(text, value):
    [document] = parse(f"{HEAD}value: {text}")
    assert json.dumps(document.obj["value"]) == json.dumps(value)  # as text, so that 1, 1.0 and true differ


@pytest.mark.parametrize(("text", "message"), BAD_VALUES.items(), ids=short)
def test_values_that_kubectl_refuses(text, message):
    with pytest.raises(CoveyError, match=r"^app\.yaml, document \d, line") as refusal:
        parse(f"{HEAD}value: {text}")
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", FILES)
def test_files_read_as_kubectl_reads_them(name):
    data, value = FILES[name]
    objects = [document.obj for document in parse_manifests(data, name)]
    assert [(obj["kind"], obj["metadata"]["name"]) for obj in objects] == [("Thing", "a"), ("Thing", "b")]
    assert json.dumps(objects[0].get("value")) == json.dumps(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"---\n{HEAD}---\n# none\n---\n{HEAD}a: b: c",
            "document 2, line 11: mapping values are not allowed",
        ),
        (f"{HEAD}---\nkind: Thing", "document 2: apiVersion is not set"),
        ("apiVersion: v1\nkind: Pod", "document 1: metadata.name is not set"),
        (HEAD.replace("name: a", "name: no"), "metadata.name must be text, but reads as false; quote it"),
        ("- a", "document 1: expected an object with apiVersion and kind, but found a list"),
        ("apiVersion: v1\nkind: List\nitems: [{metadata: {name: a}}]", "document 1, item 1: kind is not set"),
        ('{"kind": "Pod",\n "a": [1 "b"}', "document 1, line 2: invalid JSON"),
        (HEAD.replace("apiVersion: ", "apiVersion:\u00a0"), "no-break space (U+00A0) after 'apiVersion:'"),
        (f"{HEAD}a:\n\tb: 1", "indent with spaces, not tabs"),
        (f"```yaml\n{HEAD}```", "remove the Markdown backticks"),
        (f"{HEAD}---\n{HEAD}".replace("\n", "\r"), "found a second document"),
        (f"{HEAD}...\n{HEAD}", "line 5"),  # kubectl drops what follows, in silence
    ],
    ids=short,
)
def test_an_error_says_where_it_is(text, message):
    with pytest.raises(CoveyError, match=r"^app\.yaml, ") as refusal:
        parse(text)
    assert message in str(refusal.value)


def billion_laughs(first, wrap="[%s]"):
    levels = (f"l{n + 1}: &l{n + 1} " + wrap % ", ".join([f"*l{n}"] * 9) for n in range(30))
    return "\n".join((f"l0: &l0 {first}", *levels))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (billion_laughs("[]"), "more than 250000 values"),
        (billion_laughs("{a: 1}", "{<<: [%s]}"), "more than 250000 values"),
        (billion_laughs("x" * 100_000), "aliases expand to more than"),
        ("a: " + "[" * 100_000, "nested more than 100 levels|maximum nesting depth"),
        ("- " * 100_000, "nested more than 100 levels"),
        ('{"a":' * 500 + "1" + "}" * 500, "nested more than 100 levels"),
        ('{"a":' * 100_000, "nested more than 100 levels"),
        ("l0: &l0 []\n" + "".join(f"l{n + 1}: &l{n + 1} [*l{n}]\n" for n in range(200)), "nested more than"),
    ],
    ids=short,
)
def test_bombs_are_refused(text, message):
    with pytest.raises(CoveyError, match=message):
        parse(text)
    with pytest.raises(BadRequest, match=message):
        parse_yaml(text.encode())


def test_aliases_are_copies():
    value = parse_yaml(b"[&a {b: 1}, *a]")
    assert value[0] == value[1]
    assert value[0] is not value[1]


_TOKENS = [
    *"{}[]:,-?|>#\"'\\ \n\t0.e_é\0",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "!!binary ",
    "---\n",
    "...\n",
    "%YAML",
]


@given(st.lists(st.sampled_from(_TOKENS), max_size=30).map("".join), st.sampled_from(["", HEAD + "v: "]))
def test_any_text_is_read_or_refused(text, head):
    try:
        documents = parse(head + text)
    except CoveyError:
        return
    assert all(json.dumps(document.obj, allow_nan=False) and document.obj["kind"] for document in documents)


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(_JSON)
def test_fully_quoted_yaml_reads_back(value):
    assert parse_yaml(yaml.safe_dump(value, default_style='"').encode()) == value


def test_files_folders_patterns_and_standard_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in ("app/b.yml", "app/a.yaml", "app/notes.txt", "app/nested.yaml/c.yaml", "one.txt", "two.txt"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(HEAD)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(HEAD.encode())))
    sources = [document.source for document in read_manifests(["app", "-", "*.txt"])]
    assert sources == ["app/a.yaml", "app/b.yml", "standard input", "one.txt", "two.txt"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing.yaml", "the path 'missing.yaml' does not exist"),
        ("https://example.com/app.yaml", "covey does not fetch manifests"),
        (".", "no objects found in ."),
    ],
)
def test_paths_without_manifests(tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CoveyError, match=message):
        read_manifests([path])
