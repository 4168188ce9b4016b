import random

import pytest

from covey.api.errors import NotFound
from covey.api.objects import Key
from covey.api.resources import CONFIG_MAPS
from covey.api.selectors import Scope
from covey.apiserver.http.negotiation import ResponseFormat
from covey.store import watch_cache
from tests.apiserver.objects import config_map

MAPS = "/api/v1/namespaces/default/configmaps"
PARTIAL = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


@pytest.mark.parametrize("history", [2, 2000])
async def test_lists_agree_with_the_store_between_random_writes(client, http, monkeypatch, history):
    monkeypatch.setattr(watch_cache, "HISTORY_CHANGES", history)
    dice = random.Random(history)
    for step in range(150):
        for _ in range(dice.choice([0, 1, 1, 5])):
            key, labels = (
                Key("default", f"c{dice.randrange(12)}"),
                {"side": dice.choice("ab"), "step": str(step)},
            )
            try:
                if dice.random() < 0.2:
                    await client.delete(CONFIG_MAPS, key)
                else:
                    await client.patch(CONFIG_MAPS, key, {"metadata": {"labels": labels}})
            except NotFound:
                await client.create(CONFIG_MAPS, config_map(key.name))
        for selector in ("side=a", "side!=a"):
            limit = dice.choice([0, 3])
            items, revision = await client.list(CONFIG_MAPS, Scope.parse("default", selector))
            listed = (await http("GET", f"{MAPS}?labelSelector={selector}&limit={limit}"))[1]
            assert listed["items"] == items[: limit or None]
            assert listed["metadata"]["resourceVersion"] == str(revision)
            assert ("continue" in listed["metadata"]) == (0 < limit < len(items))


async def test_a_list_is_encoded_again_only_after_a_change_to_it_or_in_another_format(
    client, http, monkeypatch
):
    encoded, convert = [], ResponseFormat.convert
    monkeypatch.setattr(
        ResponseFormat, "convert", lambda self, obj: encoded.append(obj) or convert(self, obj)
    )
    path = f"{MAPS}?fieldSelector=metadata.name=a"
    first = await client.create(CONFIG_MAPS, config_map("a"))
    await http("GET", path)
    await client.create(CONFIG_MAPS, config_map("b"))
    assert (await http("GET", path))[1]["items"] == encoded == [first]
    second = await client.patch(CONFIG_MAPS, Key("default", "a"), {"data": {"new": "value"}})
    assert (await http("GET", path))[1]["items"] == [second]
    exact = f"{path}&resourceVersionMatch=Exact&resourceVersion={first['metadata']['resourceVersion']}"
    assert (await http("GET", exact))[1]["items"] == [first]
    assert (await http("GET", path, Accept=PARTIAL))[1]["items"][0]["kind"] == "PartialObjectMetadata"
