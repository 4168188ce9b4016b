import pytest

from covey.apiserver.cel.environment import CelError, check, evaluate
from tests.apiserver.cel.expressions import FAILING, TRUE


@pytest.mark.parametrize("expression", TRUE)
def test_it_holds(expression):
    assert evaluate(expression, {}) is True


@pytest.mark.parametrize("expression", FAILING)
def test_it_compiles_and_then_fails(expression):
    check(expression, (), "bool")
    with pytest.raises(CelError):
        evaluate(expression, {})


@pytest.mark.parametrize(
    ("expression", "message"),
    [("1 +", "Syntax error"), ("nothing()", "undeclared reference"), ("1", "bool"), ("1 < 'a'", "overload")],
)
def test_it_does_not_compile(expression, message):
    with pytest.raises(CelError, match=message):
        check(expression, (), "bool")
