"""ConfigMaps as the subject of plans."""

from covey.api.objects import name_of
from covey.api.resources import CONFIG_MAPS
from covey.reconcile.actions import Create
from tests.support.objects import new_object


def create(name, **options):
    return Create(CONFIG_MAPS, new_object(CONFIG_MAPS, name), **options)


async def names(client):
    return sorted(map(name_of, (await client.list(CONFIG_MAPS)).items))
