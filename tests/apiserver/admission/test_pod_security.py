import pytest

from covey.api.errors import Forbidden, Invalid
from covey.api.objects import Key
from covey.api.resources import JOBS, NAMESPACES, PODS
from covey.api.well_known import POD_SECURITY
from tests.support.waiting import eventually
from tests.support.webhooks import DRY

CONFINED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def spec(**security):
    return {
        "containers": [{"name": "c", "image": "i", "securityContext": security}],
        "restartPolicy": "Never",
    }


async def label(sandbox, **labels):
    patch = {"metadata": {"labels": {POD_SECURITY + name: value for name, value in labels.items()}}}
    await sandbox.client.patch(NAMESPACES, Key("", sandbox.namespace), patch, options=sandbox.options)


async def refusal(sandbox, pod_spec):
    try:
        await sandbox.create(PODS, options=DRY, spec=pod_spec)
    except Forbidden as error:
        return str(error)
    return None


async def test_enforce(sandbox):
    await label(sandbox, enforce="restricted")
    assert await eventually(lambda: refusal(sandbox, spec(**CONFINED | {"runAsUser": 0}))) == (
        'pods "a" is forbidden: violates PodSecurity "restricted:latest": '
        'runAsUser=0 (container "c" must not set runAsUser=0)'
    )
    assert await refusal(sandbox, spec(**CONFINED)) is None
    await sandbox.create(JOBS, spec={"template": {"spec": spec()}})
    assert sandbox.warnings[-1].startswith('would violate PodSecurity "restricted:latest": allowPrivilegeEsc')


async def test_warn_and_audit_refuse_nothing(sandbox):
    await label(sandbox, warn="baseline", audit="restricted")

    async def warnings():
        assert await refusal(sandbox, spec(privileged=True)) is None
        return [each for each in sandbox.warnings if "PodSecurity" in each]

    (warning,) = await eventually(warnings)
    assert warning.startswith(
        'would violate PodSecurity "baseline:latest": privileged (container "c" must not'
    )


async def test_a_new_level_warns_of_the_pods_that_break_it_and_leaves_them_be(sandbox):
    for name in "ab":
        await sandbox.create(PODS, name, spec=spec(privileged=True))
    sandbox.warnings.clear()
    await label(sandbox, enforce="baseline")
    assert sandbox.warnings == [
        f'existing pods in namespace "{sandbox.namespace}" violate the new PodSecurity enforce level '
        '"baseline:latest"',
        "a (and 1 other pod): privileged",
    ]
    await sandbox.patch(PODS, {"metadata": {"labels": {"still": "allowed"}}})


@pytest.mark.parametrize("labels", [{"enforce": "strict"}, {"warn-version": "1.30"}])
async def test_a_bad_label(sandbox, labels):
    with pytest.raises(Invalid, match="must be"):
        await label(sandbox, **labels)
