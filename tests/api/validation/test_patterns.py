import pytest

from covey.api.errors import Invalid
from covey.api.objects import key_of
from covey.api.resources import CRDS
from covey.api.validation.patterns import satisfies
from tests.api.validation.objects import make

pytestmark = pytest.mark.asyncio(loop_scope="module")


def definition(pattern):
    return make("CustomResourceDefinition", f"schema.properties.a: {{type: string, pattern: '{pattern}'}}")


@pytest.mark.parametrize("pattern", ["(?=a)", r"(a)\1", "[a", "a{1001}"])
async def test_a_pattern_that_go_refuses_is_refused(client, pattern):
    with pytest.raises(Invalid, match=r"properties\[a\].pattern: .* must be a valid regular expression"):
        await client.create(CRDS, definition(pattern))


async def test_a_definition_stored_with_such_a_pattern_still_works(client):
    created = await client.create(CRDS, definition("a"))
    versions = definition("(?=a)")["spec"]["versions"]
    client.store.put(CRDS.id, {**created, "spec": {**created["spec"], "versions": versions}})
    await client.store.committed()
    labelled = await client.patch(CRDS, key_of(created), {"metadata": {"labels": {"a": "b"}}})
    assert labelled["metadata"]["labels"] == {"a": "b"}
    assert satisfies("(?=a)", "b")
