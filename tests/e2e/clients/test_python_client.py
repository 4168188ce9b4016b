import pytest
from kubernetes import client, config, dynamic, watch

from tests.e2e.clients.user import stateful_set


@pytest.fixture
def api(user):
    with config.new_client_from_config(str(user.kubeconfig)) as connected:
        yield connected


def test_models_accept_what_covey_returns(api, user):
    apps, core, namespace = client.AppsV1Api(api), client.CoreV1Api(api), user.namespace
    assert client.VersionApi(api).get_code().minor == "34"
    apps.create_namespaced_stateful_set(namespace, stateful_set(replicas=1))
    apps.patch_namespaced_stateful_set_scale("web", namespace, {"spec": {"replicas": 2}})
    pods = (
        event["object"]
        for event in watch.Watch().stream(core.list_namespaced_pod, namespace, timeout_seconds=30)
    )
    second = next(pod for pod in pods if pod.metadata.name == "web-1" and pod.status.phase == "Running")
    assert second.status.container_statuses[0].state.running.started_at.year >= 2025

    core.create_namespaced_service(
        namespace,
        {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}},
    )
    slices = watch.Watch().stream(
        client.DiscoveryV1Api(api).list_namespaced_endpoint_slice, namespace, timeout_seconds=30
    )
    assert any(len(event["object"].endpoints or ()) == 2 for event in slices)
    assert len(core.list_node().items) == 3
    assert any(event.reason == "SuccessfulCreate" for event in core.list_namespaced_event(namespace).items)
    assert apps.list_namespaced_controller_revision(namespace).items[0].revision == 1
    definitions = client.ApiextensionsV1Api(api).list_custom_resource_definition().items
    assert "LeaderWorkerSet" in [definition.spec.names.kind for definition in definitions]

    apps.delete_namespaced_stateful_set("web", namespace)
    with pytest.raises(client.ApiException) as missing:
        apps.read_namespaced_stateful_set("web", namespace)
    assert missing.value.status == 404


def test_the_dynamic_client_applies_server_side(api, user, tmp_path):
    discovered = dynamic.DynamicClient(api, cache_file=str(tmp_path / "discovery"))
    sets = discovered.resources.get(api_version="apps/v1", kind="StatefulSet")
    applied = sets.server_side_apply(stateful_set(), namespace=user.namespace, field_manager="script")
    assert [entry.manager for entry in applied.metadata.managedFields] == ["script"]
