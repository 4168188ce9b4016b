from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.api.errors import BadRequest
from covey.api.selectors import MAX_SELECTOR_BYTES, FieldSelector, FieldTerm, Op, Requirement, Scope, Selector

LABELS = {"app": "web", "tier": "", "rank": "7", "odd": "1_0"}


@pytest.mark.parametrize(
    "text",
    ["", " ", "app", "!db", "app=web", "app == web", "app!=db", "db!=x", "tier=", "app in (db, web)",
     "app notin(db)", "db notin (x)", "tier in ()", "rank>6", "rank<8", "app=web,!db,rank in (7,8)"],
)  # fmt: skip
def test_selectors_that_match(text):
    assert Selector.parse(text).matches(LABELS)


@pytest.mark.parametrize(
    "text",
    ["db", "!tier", "app=db", "app!=web", "db=", "db in ()", "app notin (db,web)", "rank>7", "rank<7",
     "app>0", "db<9", "odd>9", "app=web,db"],
)  # fmt: skip
def test_selectors_that_do_not(text):
    assert not Selector.parse(text).matches(LABELS)


@pytest.mark.parametrize(
    "text",
    ["=", "a,", ",a", "a=b=c", "!a=b", "a in b", "a in (b", "a in ((b))", "a b", "a>b", "a>", "-a", "a=b c",
     "a/b/c", "é", "a=" + "b" * 64, pytest.param("a," * MAX_SELECTOR_BYTES + "a", id="too long")],
)  # fmt: skip
def test_bad_label_selectors_are_refused(text):
    with pytest.raises(BadRequest):
        Selector.parse(text)


def test_spelling_does_not_matter():
    spec = {
        "matchLabels": {"a": "1"},
        "matchExpressions": [{"key": "b", "operator": "In", "values": ["3", "2"]}],
    }
    assert (
        len(
            {
                Selector.from_spec(spec),
                Selector.parse("b in (2,3,2), a==1"),
                Selector.parse("a in (1),b in(3,2)"),
            }
        )
        == 1
    )


_keys = st.sampled_from(["a", "in", "notin", "example.com/b"])
_values = st.lists(st.sampled_from(["", "x", "in", "1.2-b"]), min_size=1).map(tuple)
_requirements = (
    st.builds(Requirement, _keys, st.sampled_from([Op.IN, Op.NOT_IN]), _values)
    | st.builds(Requirement, _keys, st.sampled_from([Op.EXISTS, Op.ABSENT]), st.just(()))
    | st.builds(Requirement, _keys, st.sampled_from([Op.GREATER, Op.LESS]), st.just(("3",)))
)
_noise = st.lists(st.sampled_from([*"a1=!<>(), \\/\n\0é²", "in", "notin", "==", "!="]), max_size=9).map(
    "".join
)


@given(st.lists(_requirements, max_size=4).map(Selector.of))
def test_a_label_selector_survives_being_written_out(selector):
    assert Selector.parse(str(selector)) == selector


@given(st.text(alphabet="a,=!\\ é"), st.booleans())
def test_a_field_selector_survives_being_written_out(value, equal):
    selector = FieldSelector((FieldTerm("metadata.name", equal, value), FieldTerm("z", True, "1")))
    assert FieldSelector.parse(str(selector)) == selector


@pytest.mark.parametrize("kind", [Selector, FieldSelector])
@given(text=_noise)
def test_noise_is_refused_or_understood(kind, text):
    with suppress(BadRequest):
        parsed = kind.parse(text)
        try:
            assert kind.parse(str(parsed)) == parsed
        except BadRequest:
            pytest.fail(f"{text!r} was accepted, and its own spelling {str(parsed)!r} was not")


@pytest.mark.parametrize(
    ("scope", "matches"),
    [
        (Scope.parse("ns", "app=web", "spec.clusterIP!=None"), True),
        (Scope.parse("other"), False),
        (Scope.parse(fields="spec.nodeName="), True),
        (Scope.parse(fields="spec.unschedulable=false,spec.hostNetwork==true"), True),
        (Scope.parse(fields="metadata.name=n,metadata.name!=n"), False),
    ],
)
def test_scopes(scope, matches):
    obj = {"metadata": {"name": "n", "namespace": "ns", "labels": LABELS}, "spec": {"hostNetwork": True}}
    assert scope.matches(obj) is matches
