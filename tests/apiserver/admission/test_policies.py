import pytest

from covey.api.errors import ApiError, Invalid
from covey.api.resources import (
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    CONFIG_MAPS,
    MUTATING_WEBHOOKS,
    SECRETS,
)
from tests.support.waiting import eventually
from tests.support.webhooks import DRY, rule


async def bind(sandbox, *validations, binding=None, **policy):
    constraints = {"resourceRules": [rule("secrets", "CREATE")], "namespaceSelector": sandbox.selector}
    spec = {"matchConstraints": constraints, "validations": validations, **policy}
    await sandbox.create(ADMISSION_POLICIES, sandbox.namespace, spec=spec)
    spec = {"policyName": sandbox.namespace, "validationActions": ["Deny"], **(binding or {})}
    await sandbox.create(ADMISSION_POLICY_BINDINGS, sandbox.namespace, spec=spec)


async def refusal(sandbox, name="a", **fields):
    try:
        await sandbox.create(SECRETS, name, options=DRY, **fields)
    except ApiError as error:
        return error.code, str(error).replace(sandbox.namespace, "N").partition("denied request: ")[2]
    return None


@pytest.mark.parametrize(
    ("validation", "expected"),
    [
        (
            {"expression": "object.metadata.name != 'a'"},
            (422, "failed expression: object.metadata.name != 'a'"),
        ),
        ({"expression": "false", "message": "no", "reason": "Forbidden"}, (403, "no")),
        (
            {"expression": "false", "messageExpression": "'in ' + namespaceObject.metadata.name"},
            (422, "in N"),
        ),
        ({"expression": "variables.second != 'aCREATE'", "message": "both"}, (422, "both")),
        (
            {"expression": "object.data.a == ''"},
            (422, "expression 'object.data.a == ''' resulted in error: no such key: data"),
        ),
    ],
)
async def test_a_denial(sandbox, validation, expected):
    variables = {
        "first": "object.metadata.name",
        "unused": "object.no",
        "second": "variables.first + request.operation",
    }
    await bind(
        sandbox, validation, variables=[{"name": name, "expression": e} for name, e in variables.items()]
    )
    assert await eventually(lambda: refusal(sandbox)) == expected


async def test_what_does_not_match_passes(sandbox):
    narrowed = {"excludeResourceRules": [rule("secrets") | {"resourceNames": ["excluded"]}]}
    conditions = [{"name": "a", "expression": "object.metadata.name != 'exempt'"}]
    await bind(
        sandbox, {"expression": "false"}, matchConditions=conditions, binding={"matchResources": narrowed}
    )
    await eventually(lambda: refusal(sandbox))
    assert [await refusal(sandbox, name) for name in ("excluded", "exempt")] == [None, None]


async def test_a_warning_and_an_error_that_is_ignored(sandbox):
    checks = {"expression": "object.no == 1"}, {"expression": "false", "message": "careful"}
    await bind(sandbox, *checks, failurePolicy="Ignore", binding={"validationActions": ["Warn"]})

    async def warnings():
        assert await refusal(sandbox) is None
        return sandbox.warnings

    named = f"ValidatingAdmissionPolicy '{sandbox.namespace}' with binding '{sandbox.namespace}'"
    assert await eventually(warnings) == [f"Validation failed for {named}: careful"]


async def test_parameters(sandbox):
    async def refuses(name, ending):
        return (await refusal(sandbox, name) or (0, ""))[1].endswith(ending)

    reference = {"selector": {"matchLabels": {"is": "params"}}, "parameterNotFoundAction": "Deny"}
    check = {"expression": "object.metadata.name != params.data.banned", "message": "banned"}
    await bind(
        sandbox, check, paramKind={"apiVersion": "v1", "kind": "ConfigMap"}, binding={"paramRef": reference}
    )
    await eventually(
        lambda: refuses("a", "no params found for policy binding with `Deny` parameterNotFoundAction")
    )
    for name in "ab":
        await sandbox.create(CONFIG_MAPS, name, labels={"is": "params"}, data={"banned": name})
        await eventually(lambda name=name: refuses(name, "banned"))
    assert await refusal(sandbox, "c") is None


@pytest.mark.parametrize(
    ("validation", "binding", "message"),
    [
        ({"expression": "1 +"}, {}, "compilation failed"),
        ({"expression": "true", "reason": "Gone"}, {}, 'Unsupported value: "Gone"'),
        (
            {"expression": "true"},
            {"validationActions": ["Deny", "Warn"]},
            "must not contain both Deny and Warn",
        ),
        ({"expression": "true"}, {"paramRef": {"name": "a"}}, "parameterNotFoundAction: Required value"),
    ],
)
async def test_an_invalid_policy_or_binding(sandbox, validation, binding, message):
    with pytest.raises(Invalid, match=message):
        await bind(sandbox, validation, binding=binding)


async def test_a_policy_sees_webhook_configurations(sandbox):
    async def is_refused():
        try:
            await sandbox.create(MUTATING_WEBHOOKS, sandbox.namespace, options=DRY)
        except Invalid as error:
            return "denied request" in str(error)

    only_this = rule(MUTATING_WEBHOOKS.plural, "CREATE", MUTATING_WEBHOOKS.group) | {
        "resourceNames": [sandbox.namespace]
    }
    await bind(sandbox, {"expression": "false"}, matchConstraints={"resourceRules": [only_this]})
    await eventually(is_refused)
