import json
from contextlib import suppress

import pytest
from hypothesis import given, settings

from covey.api.crds import leader_worker_set_crd, resources_of
from covey.api.errors import BadRequest, Conflict, TooLarge
from covey.api.objects import clone, with_metadata
from covey.api.resources import CONFIG_MAPS, DEPLOYMENTS, SERVICES
from covey.api.well_known import LAST_APPLIED
from covey.apiserver.patch import differs_only_in_times, server_side_apply, track_update
from covey.apiserver.patch.field_sets import format_path
from covey.apiserver.patch.managed_fields import decode_managed_fields
from tests.apiserver.patch.strategies import damaged_deployments, deployments, junk


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data}


def service(**spec):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}, "spec": spec}


def apply(live, applied, manager, *, force=False, now=0, resource=CONFIG_MAPS):
    return server_side_apply(resource, live, applied, manager, force, "", now)


def update(live, manager, **data):
    return track_update(CONFIG_MAPS, live, config_map(**data), manager, "", 0)


def owned(obj):
    return {
        manager.name: sorted(map(format_path, fields.paths))
        for manager, fields in decode_managed_fields(obj).items()
    }


def test_a_field_goes_only_when_its_last_owner_drops_it():
    live = apply(apply(None, config_map(a="1", b="2", c="3"), "x"), config_map(b="2"), "y")
    live = apply(live, config_map(a="1"), "x")
    assert live["data"] == {"a": "1", "b": "2"}
    assert owned(live) == {"x": [".data.a"], "y": [".data.b"]}


def test_changing_anothers_field_is_a_conflict_unless_forced():
    live = update(None, "editor", a="1", b="2")
    with pytest.raises(Conflict) as refusal:
        apply(live, config_map(a="9"), "x")
    assert str(refusal.value) == 'Apply failed with 1 conflict: conflict with "editor" using v1: .data.a'
    forced = apply(live, config_map(a="9"), "x", force=True)
    assert owned(forced) == {"x": [".data.a"], "editor": [".data", ".data.b"]}


def test_an_update_takes_only_what_it_changes():
    live = update(apply(None, config_map(a="1", b="2", c="3"), "x"), "editor", a="1", b="9")
    assert owned(live) == {"x": [".data.a"], "editor": [".data.b"]}


def test_what_an_untracked_object_had_is_protected_at_the_first_apply():
    untracked = update(config_map(a="1"), "editor", a="2")
    assert "managedFields" not in untracked["metadata"]
    with pytest.raises(Conflict, match="before-first-apply"):
        apply(untracked, config_map(a="3"), "x")


def test_entries_that_controllers_added_outlive_the_maps_last_owner():
    live = apply(None, with_metadata(config_map(), labels={"mine": "1"}), "x")
    live = with_metadata(live, labels={"mine": "1", "untracked": "2"})
    assert apply(live, config_map(), "x")["metadata"]["labels"] == {"untracked": "2"}


def test_ports_are_matched_by_their_default_protocol_and_selectors_are_whole():
    live = apply(None, service(ports=[{"port": 80}], selector={"a": "1"}), "x", resource=SERVICES)
    live["spec"]["ports"] = [{"port": 80, "protocol": "TCP", "nodePort": 30000}]
    wanted = service(ports=[{"port": 80}, {"port": 80, "protocol": "UDP"}], selector={"b": "2"})
    assert apply(live, wanted, "x", resource=SERVICES)["spec"] == {
        "ports": [{"port": 80, "protocol": "TCP", "nodePort": 30000}, {"port": 80, "protocol": "UDP"}],
        "selector": {"b": "2"},
    }


def test_status_is_owned_only_through_its_subresource():
    live = apply(None, {**service(type="ClusterIP"), "status": {"loadBalancer": {}}}, "x", resource=SERVICES)
    new = {
        **live,
        "spec": {"type": "NodePort"},
        "status": {"loadBalancer": {"ingress": [{"ip": "10.0.0.1"}]}},
    }
    assert owned(track_update(SERVICES, live, new, "balancer", "status", 0)) == {
        "x": [".spec.type"],
        "balancer": [".status.loadBalancer.ingress"],
    }


def test_a_custom_resource_merges_by_its_own_schema():
    resource = resources_of(leader_worker_set_crd())[0]
    envelope = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": "x"}}
    live = apply(None, {**envelope, "spec": {"replicas": 1}}, "x", resource=resource)
    live = apply(live, {**envelope, "spec": {"startupPolicy": "LeaderReady"}}, "y", resource=resource)
    assert owned(live) == {"x": [".spec.replicas"], "y": [".spec.startupPolicy"]}


def test_kubectl_takes_over_what_it_applied_client_side_and_nothing_else():
    last = {LAST_APPLIED: json.dumps(config_map(a="1", b="1"))}
    live = with_metadata(config_map(a="1", b="edited"), annotations=last)
    live = track_update(CONFIG_MAPS, None, live, "kubectl-client-side-apply", "", 0)
    upgraded = apply(live, config_map(a="2"), "kubectl")
    assert json.loads(upgraded["metadata"]["annotations"][LAST_APPLIED]) == config_map(a="2")
    for manager, data in (("kubectl", {"b": "2"}), ("helm", {"a": "2"})):
        with pytest.raises(Conflict):
            apply(live, config_map(**data), manager)


def test_a_client_can_clear_managed_fields():
    live = apply(None, config_map(a="1"), "x")
    assert owned(track_update(CONFIG_MAPS, live, with_metadata(live, managedFields=[{}]), "y", "", 0)) == {}


def test_the_oldest_updaters_merge():
    live, data = None, {}
    for number in range(15):
        data[f"k{number}"] = "1"
        live = track_update(CONFIG_MAPS, live, config_map(**data), f"m{number}", "", number)
    assert set(owned(live)) == {"ancient-changes", *(f"m{number}" for number in range(6, 15))}
    assert len(owned(live)["ancient-changes"]) == 1 + 6


def test_an_object_with_too_many_fields_is_stored_untracked_and_cannot_be_applied():
    data = {f"k{number}": "" for number in range(30_001)}
    assert owned(update(apply(None, config_map(a="1"), "x"), "editor", **data)) == {}
    with pytest.raises(TooLarge, match="at most 30000 fields"):
        apply(None, config_map(**data), "x")


def test_a_new_timestamp_alone_is_no_change():
    first = apply(None, config_map(a="1"), "x")
    assert differs_only_in_times(first, apply(None, config_map(a="1"), "x", now=9))
    assert not differs_only_in_times(first, apply(None, config_map(a="1"), "y"))
    assert not differs_only_in_times(first, apply(None, config_map(a="2"), "x"))


@pytest.mark.parametrize(
    ("applied", "cause"),
    [
        (service(portz=[]), r"\.spec\.portz: field not declared in schema"),
        (service(ports=[{"port": 1}, {"port": 1}]), r'duplicate entries for key \[port=1,protocol="TCP"\]'),
        (service(ports=[1]), "element 0 omits its key fields"),
        (with_metadata(service(), managedFields=[]), "managedFields must be nil"),
        (config_map(), 'kind is "ConfigMap"'),
    ],
)
def test_a_malformed_apply_is_a_bad_request(applied, cause):
    with pytest.raises(BadRequest, match=cause):
        apply(None, applied, "x", resource=SERVICES)


@given(deployments, deployments)
def test_applying_again_changes_nothing(first, second):
    live = apply(apply(None, first, "x", resource=DEPLOYMENTS), second, "y", force=True, resource=DEPLOYMENTS)
    assert apply(live, second, "y", now=99, resource=DEPLOYMENTS) == live


@settings(max_examples=300)
@given(deployments, damaged_deployments() | junk)
def test_any_apply_gives_an_object_or_a_refusal_and_mutates_nothing(first, applied):
    live = apply(None, first, "kubectl", resource=DEPLOYMENTS)
    live = with_metadata(live, annotations={LAST_APPLIED: json.dumps(applied)})
    before = clone([live, applied])
    for attempt in (applied, first):
        with suppress(BadRequest, Conflict):
            assert "kubectl" in owned(apply(live, attempt, "kubectl", resource=DEPLOYMENTS))
    assert [live, applied] == before


@given(junk)
def test_malformed_managed_fields_leave_the_stored_ones_as_they_were(fields):
    live = apply(None, config_map(a="1"), "x")
    entry = {**live["metadata"]["managedFields"][0], "fieldsV1": {"f:data": fields, "nonsense": {}}}
    assert track_update(CONFIG_MAPS, live, with_metadata(live, managedFields=[entry]), "y", "", 0) == live
