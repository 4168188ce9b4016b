import uuid

from covey.api.objects import has_condition, is_terminating, name_of, owner_reference
from covey.api.resources import CLUSTER_ROLES, CONFIG_MAPS, CRDS, NAMESPACES, SECRETS, Resource
from covey.api.verbs import Propagation
from tests.support.waiting import eventually

HOLD = {"finalizers": ["example.com/hold"]}


def owned_by(*owners, blocking=True):
    loose = {"controller": False, "blockOwnerDeletion": blocking}
    return {"ownerReferences": [owner_reference(owner) | loose for owner in owners]}


def owners_of(obj):
    return [each["name"] for each in obj["metadata"].get("ownerReferences", ())]


def absent(kind="ConfigMap", api_version="v1", name="never"):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "uid": str(uuid.uuid4())}}


async def define(control_plane):
    widgets = Resource(f"{control_plane.namespace}.example.com", "v1", "Widget", "widgets")
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": widgets.group, "scope": "Namespaced", "names": names, "versions": [version]}
    await control_plane.make(CRDS, widgets.id, spec=spec)
    await control_plane.until(CRDS, widgets.id, lambda crd: has_condition(crd, "Established"))
    await eventually(lambda: control_plane.client.list(widgets))
    return widgets


async def after_a_collection(control_plane):
    """Lets the collector deal with whatever was before it."""
    await control_plane.make(SECRETS, "marker", owned_by(absent()))
    await control_plane.gone(SECRETS, "marker")


async def test_background_deletion_cascades(control_plane):
    parent = await control_plane.make(CONFIG_MAPS, "parent")
    child = await control_plane.make(SECRETS, "child", owned_by(parent))
    await control_plane.make(CONFIG_MAPS, "grandchild", owned_by(child))
    await control_plane.delete(CONFIG_MAPS, "parent")
    await control_plane.gone(CONFIG_MAPS, "grandchild")


async def test_an_object_stays_until_its_last_owner_goes(control_plane):
    owners = [await control_plane.make(CONFIG_MAPS, name) for name in "ab"]
    await control_plane.make(SECRETS, "child", owned_by(*owners))
    await control_plane.delete(CONFIG_MAPS, "a", propagation=Propagation.FOREGROUND)
    await control_plane.gone(CONFIG_MAPS, "a")
    assert owners_of(await control_plane.get(SECRETS, "child")) == ["b"]
    await control_plane.delete(CONFIG_MAPS, "b")
    await control_plane.gone(SECRETS, "child")


async def test_foreground_deletion_waits_for_blocking_dependents_all_the_way_down(control_plane):
    parent = await control_plane.make(CONFIG_MAPS, "parent")
    child = await control_plane.make(SECRETS, "child", owned_by(parent))
    await control_plane.make(SECRETS, "grandchild", owned_by(child) | HOLD)
    await control_plane.make(SECRETS, "bystander", owned_by(parent, blocking=False) | HOLD)
    await control_plane.delete(CONFIG_MAPS, "parent", propagation=Propagation.FOREGROUND)
    await control_plane.until(SECRETS, "grandchild", is_terminating)
    await after_a_collection(control_plane)
    assert is_terminating(await control_plane.get(CONFIG_MAPS, "parent"))
    await control_plane.patch(SECRETS, "grandchild", metadata={"finalizers": None})
    await control_plane.gone(CONFIG_MAPS, "parent")
    assert [(name_of(each), is_terminating(each)) for each in await control_plane.list(SECRETS)] == [
        ("bystander", True)
    ]


async def test_foreground_deletion_of_a_cycle_ends(control_plane):
    first = await control_plane.make(SECRETS, "a")
    second = await control_plane.make(SECRETS, "b", owned_by(first))
    await control_plane.patch(SECRETS, "a", metadata=owned_by(second))
    await control_plane.delete(SECRETS, "a", propagation=Propagation.FOREGROUND)
    await control_plane.until_all(SECRETS, lambda left: not left)


async def test_orphans_stay(control_plane):
    await control_plane.make(SECRETS, "child", owned_by(await control_plane.make(CONFIG_MAPS, "parent")))
    await after_a_collection(control_plane)
    await control_plane.delete(CONFIG_MAPS, "parent", propagation=Propagation.ORPHAN)
    await control_plane.gone(CONFIG_MAPS, "parent")
    assert owners_of(await control_plane.get(SECRETS, "child")) == []


async def test_owners_that_went_while_it_was_not_running(idle_control_plane):
    kept = await idle_control_plane.make(CONFIG_MAPS, "kept")
    await idle_control_plane.make(SECRETS, "of-a-namesake", owned_by(absent(name="kept")))
    await idle_control_plane.make(SECRETS, "of-the-living", owned_by(kept))
    await idle_control_plane.make(
        SECRETS, "of-an-unknown-kind", owned_by(absent("Mystery", "example.com/v1"))
    )
    await idle_control_plane.make(CLUSTER_ROLES, idle_control_plane.namespace, owned_by(absent()))
    await idle_control_plane.make(
        SECRETS, "to-be-orphaned", owned_by(await idle_control_plane.make(CONFIG_MAPS, "going"))
    )
    await idle_control_plane.delete(CONFIG_MAPS, "going", propagation=Propagation.ORPHAN)
    async with idle_control_plane.running() as control_plane:
        await control_plane.gone(SECRETS, "of-a-namesake")
        await control_plane.gone(CONFIG_MAPS, "going")
        await after_a_collection(control_plane)
        assert set(map(name_of, await control_plane.list(SECRETS))) == {
            "of-the-living",
            "of-an-unknown-kind",
            "to-be-orphaned",
        }
        assert await control_plane.get(CLUSTER_ROLES, control_plane.namespace)


async def test_custom_resources_own_and_are_owned(control_plane):
    await control_plane.make(
        SECRETS, "early", owned_by(absent("Widget", f"{control_plane.namespace}.example.com/v1"))
    )
    widgets = await define(control_plane)
    await control_plane.gone(SECRETS, "early")
    widget = await control_plane.make(
        widgets, "middle", owned_by(await control_plane.make(CONFIG_MAPS, "top"))
    )
    await control_plane.make(SECRETS, "bottom", owned_by(widget))
    await control_plane.make(SECRETS, "last", owned_by(await control_plane.make(widgets, "other")))
    await control_plane.delete(CONFIG_MAPS, "top")
    await control_plane.gone(SECRETS, "bottom")
    await control_plane.delete(CRDS, widgets.id)
    await control_plane.gone(SECRETS, "last")


async def test_a_namespace_takes_custom_resources_with_it(control_plane):
    widgets = await define(control_plane)
    await control_plane.make(widgets, "held", HOLD)
    await control_plane.delete(NAMESPACES, control_plane.namespace)
    await control_plane.until(widgets, "held", is_terminating)
    await control_plane.patch(widgets, "held", metadata={"finalizers": None})
    await control_plane.gone(NAMESPACES, control_plane.namespace)
