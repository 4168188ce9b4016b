import asyncio
import random
from io import BytesIO
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from covey.api import resources as r
from covey.api.objects import clone, name_of
from tests.apiserver.objects import config_map, definition, named, pod, service, stateful_set

HERE = "/api/v1/namespaces/default"
MAPS = f"{HERE}/configmaps"
STRICT = f"{MAPS}?fieldValidation=Strict"
MERGE, APPLY = "application/merge-patch+json", "application/apply-patch+yaml"


async def test_bad_requests_get_a_status_that_names_the_cause(client, http):
    async def endless():
        for _ in range(64):
            yield b" " * 65536

    await client.create(r.CONFIG_MAPS, config_map("a"))
    many_terms = ",".join(f"k{n}" for n in range(101))
    for request, code, cause in [
        (("POST", MAPS, b"{"), 400, "not valid JSON"),
        (("POST", MAPS, []), 400, "must be a ConfigMap object"),
        (("POST", MAPS, {}), 422, "metadata.name"),
        (("POST", MAPS, named("b", "other")), 400, "namespace"),
        (("POST", MAPS, named("b", resourceVersion="5")), 400, "resourceVersion"),
        (("POST", MAPS, {**named("b"), "kind": "Secret"}), 400, "kind"),
        (("POST", MAPS, named("b"), "text/plain"), 415, "application/json"),
        (("POST", MAPS, b"k8s\0\xff", "application/vnd.kubernetes.protobuf"), 400, "protobuf"),
        (("POST", MAPS, b"[" * 100_000), 400, "JSON"),
        (("POST", MAPS, BytesIO(b" " * (3 * 2**20 + 1))), 413, "limit is 3145728"),
        (("POST", MAPS, endless()), 413, "limit is 3145728"),
        (("POST", f"{MAPS}?dryRun=yes", named("b")), 422, "dryRun"),
        (("POST", f"{MAPS}?fieldValidation=Strict", {**named("b"), "dat": {}}), 400, 'unknown field "dat"'),
        (
            ("POST", STRICT, b'{"metadata": {"name": "b", "name": "c"}}'),
            400,
            'duplicate field "metadata.name"',
        ),
        (("POST", STRICT, rb'{"x": [{"a": 1, "a": "\u003a"}]}'), 400, 'duplicate field "x[0].a"'),
        (
            ("POST", STRICT, b"metadata: {name: b, name: c}", "application/yaml"),
            400,
            'duplicate field "name"',
        ),
        (("POST", "/api/v1/configmaps", named("b")), 405, "does not allow"),
        (("PUT", f"{MAPS}/a", named("b")), 400, "name on the URL"),
        (("PATCH", f"{MAPS}/a", {}, "application/json"), 415, MERGE),
        (("PATCH", f"{MAPS}/a", {}, APPLY), 422, "fieldManager"),
        (("PATCH", f"{MAPS}/a", {"metadata": {"uid": "other"}}, MERGE), 422, "metadata.uid"),
        (("DELETE", f"{MAPS}/a", {"gracePeriodSeconds": "soon"}), 400, "gracePeriodSeconds"),
        (("DELETE", f"{MAPS}/a?propagationPolicy=Sideways"), 422, "propagationPolicy"),
        (("DELETE", "/api/v1/namespaces"), 405, "does not allow"),
        (
            ("GET", f"{HERE}/services?fieldSelector=spec.bogus=1"),
            400,
            "field label not supported: spec.bogus",
        ),
        (("GET", f"{MAPS}?labelSelector={many_terms}"), 400, "100 terms"),
        (("GET", f"{MAPS}?labelSelector={'a' * 20_000}"), 400, "selector is longer"),
        (("GET", f"{MAPS}?labelSelector={'a' * 140_000}"), 400, "malformed HTTP request"),
        (("GET", f"{MAPS}?limit=-1"), 400, "limit"),
        (("GET", f"{MAPS}?includeObject=All"), 400, "includeObject"),
        (("GET", f"{MAPS}?continue=%C3%A9"), 400, "continue"),
        (("GET", f"{MAPS}?watch=1&sendInitialEvents=true"), 422, "resourceVersionMatch"),
        (("GET", f"{MAPS}/a/status"), 404, "could not find"),
        (("GET", "/apis/nowhere/v1"), 404, "could not find"),
    ]:
        got, status = await http(*request)
        assert (got, status["code"], cause in status["message"]) == (code, code, True), status
    assert (await http("GET", MAPS, Accept="application/vnd.kubernetes.protobuf"))[0] == 406


@pytest.mark.parametrize(
    "head", [b"GET /api/v1/nodes/\xff HTTP/1.1", b"GET /api HTTP/1.1\r\nX: \xff", b"hello"]
)
async def test_bytes_that_are_no_request_get_a_status(http, head):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(http.served.url).port, ssl=http.tls)
    writer.write(
        head + f"\r\nHost: x\r\nConnection: close\r\nAuthorization: Bearer {http.token}\r\n\r\n".encode()
    )
    answer = await reader.read()
    writer.close()
    assert (answer.split()[1], b'"kind":"Status"' in answer) == (b"400", True)


ODD_VALUES = [
    None,
    "",
    "x",
    "None",
    "\n\0é",
    -1,
    0,
    2**63,
    1.5,
    True,
    [],
    [None],
    ["x"],
    [{}],
    {},
    {"x": None},
]


def mangled(value, chance):
    """`value` with one member, anywhere in it, replaced."""
    value = parent = clone(value)
    while True:
        step = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[step] and isinstance(parent[step], dict | list)) or chance.random() < 0.2:
            parent[step] = chance.choice(ODD_VALUES)
            return value
        parent = parent[step]


async def test_no_mangled_body_causes_a_500(client, http):
    chance, failures = random.Random(1), []
    selector = {
        "matchLabels": {"a": "b"},
        "matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}],
    }
    limited = [{"name": "c", "image": "i", "resources": {"limits": {"cpu": "1"}}}]
    template = {"metadata": {"labels": {"a": "b"}}, "spec": pod("", restartPolicy="Never")["spec"]}
    requests = []
    for resource, body in (
        (r.SERVICES, service("a", type="LoadBalancer", externalTrafficPolicy="Local")),
        (r.PODS, pod("a", {"a": "b"}, containers=limited)),
        (r.STATEFUL_SETS, stateful_set("a")),
        (r.JOBS, {**named("a"), "spec": {"template": template}}),
        (r.PDBS, {**named("a"), "spec": {"selector": selector}}),
        (r.CLUSTER_ROLES, {**named("a"), "aggregationRule": {"clusterRoleSelectors": [selector]}}),
        (r.NAMESPACES, named("a")),
        (r.CRDS, definition()),
        (r.Resource("example.com", "v1", "", "widgets"), {**named("a"), "spec": {"n": 1}}),
    ):
        _, full = await http("POST", resource.path("default"), body)
        del full["metadata"]["resourceVersion"], full["metadata"]["managedFields"]
        path = resource.path("default", name_of(full))
        requests += [
            ("POST", resource.path("default") + "?dryRun=All", full, "application/json"),
            ("PATCH", f"{path}?dryRun=All", full, MERGE),
            ("PATCH", f"{path}?fieldManager=m&force=true&dryRun=All", full, APPLY),
            ("PATCH", f"{path}/status", full, MERGE),
            ("PUT", f"{path}/scale", {**named("a"), "spec": {"replicas": 1}}, "application/json"),
        ]
    await client.create(r.SERVICE_ACCOUNTS, named("default"))
    options = {"gracePeriodSeconds": 1, "preconditions": {"uid": "x"}, "propagationPolicy": "Orphan"}
    asked = {"user": "u", "groups": ["g"], "resourceAttributes": {"verb": "get", "resource": "pods"}}
    bound = {"expirationSeconds": 600, "audiences": ["a"], "boundObjectRef": {"kind": "Pod", "name": "a"}}
    for path, body in {
        f"{HERE}/pods/a/binding?dryRun=All": {**named("a"), "target": {"name": "n"}},
        f"{HERE}/pods/a/eviction?dryRun=All": {**named("a"), "deleteOptions": options},
        f"{HERE}/serviceaccounts/default/token": {"spec": bound},
        "/apis/authorization.k8s.io/v1/subjectaccessreviews": {"spec": asked},
    }.items():
        requests.append(("POST", path, body, "application/json"))
    for method, path, body, media in requests:
        for _ in range(25):
            code, answer = await http(method, path, sent := mangled(body, chance), media)
            if code >= 500:
                failures.append((method, path, answer["message"], sent))
    assert failures == []


async def test_warnings_are_quoted_headers_and_a_dry_run_stores_nothing(client, http):
    async with http.open("POST", f"{MAPS}?dryRun=All", {**named("a"), "é\r\nX: y": 1}) as response:
        assert response.status == 201
        assert response.headers.getall("Warning") == [r'299 - "unknown field \"é\\r\\nX: y\""']
    assert (await client.list(r.CONFIG_MAPS)).items == []


async def test_a_repeated_key_earns_a_warning_and_the_last_value_wins(client, http):
    await client.create(r.CONFIG_MAPS, named("a"))
    async with http.open("PATCH", f"{MAPS}/a", b'{"data": {"k": "1", "k": "2"}}', MERGE) as response:
        assert response.headers.getall("Warning") == [r'299 - "duplicate field \"data.k\""']
        assert (await response.json())["data"] == {"k": "2"}
    merged = b"metadata: {<<: {name: b}, name: c}"
    assert (await http("POST", STRICT, merged, "application/yaml"))[0] == 201


async def test_a_custom_resource_goes_by_its_own_names(client, http):
    crd, path = definition(), "/apis/example.com/v1beta1"
    crd["spec"]["names"] |= {"singular": "gadget", "listKind": "Widgets"}
    crd["spec"]["versions"][0]["deprecated"] = True
    await client.create(r.CRDS, crd)
    assert (await http("GET", path))[1]["resources"][0]["singularName"] == "gadget"
    async with http.open("GET", f"{path}/widgets") as response:
        assert response.headers.getall("Warning") == ['299 - "example.com/v1beta1 Widget is deprecated"']
        assert (await response.json())["kind"] == "Widgets"


async def test_a_scale_has_columns(client, http):
    await client.create(r.STATEFUL_SETS, stateful_set("a"))
    path = "/apis/apps/v1/namespaces/default/statefulsets/a/scale"
    _, table = await http("GET", path, Accept="application/json;as=Table;v=v1;g=meta.k8s.io")
    assert table["rows"][0]["cells"][:3] == ["a", 1, 0]


async def test_both_event_apis_print_the_same_row(client, http):
    about = {"kind": "Pod", "name": "p", "fieldPath": "spec"}
    event = {"regarding": about, "note": "hello", "reportingController": "me", "deprecatedCount": 2}
    newer = "/apis/events.k8s.io/v1/namespaces/default"
    await http("POST", f"{newer}/events", named("a") | event)
    for path in (HERE, newer):
        _, table = await http("GET", f"{path}/events", Accept="application/json;as=Table;v=v1;g=meta.k8s.io")
        assert table["rows"][0]["cells"][3:] == ["pod/p", "spec", "me", "hello", "<unknown>", 2, "a"]


async def test_deleting_a_collection_follows_its_selector(client, http):
    await asyncio.gather(
        *(client.create(r.CONFIG_MAPS, named(f"c{n}", labels={"go": "yes"})) for n in range(150))
    )
    await client.create(r.CONFIG_MAPS, named("kept"))
    assert len((await http("DELETE", f"{MAPS}?labelSelector=go"))[1]["items"]) == 150
    (kept,) = (await http("GET", MAPS))[1]["items"]
    assert (kept["kind"], name_of(kept)) == ("ConfigMap", "kept")


async def test_metadata_only_answers(http):
    accept = (
        "application/vnd.kubernetes.protobuf,application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
    )
    _, listing = await http("GET", f"{HERE}/services", Accept=accept)
    assert (listing["kind"], sorted(listing["items"][0])) == (
        "PartialObjectMetadataList",
        ["apiVersion", "kind", "metadata"],
    )


async def test_plain_and_aggregated_discovery_agree(client, served, http):
    await client.create(r.CRDS, definition())
    plain = set()
    for group in [
        {"name": "", "preferredVersion": {"groupVersion": "v1"}},
        *(await http("GET", "/apis/"))[1]["groups"],
    ]:
        _, listing = await http(
            "GET", f"/api{'s' if group['name'] else ''}/{group['preferredVersion']['groupVersion']}"
        )
        plain |= {
            f"{each['name']}.{group['name']}".rstrip(".")
            for each in listing["resources"]
            if "/" not in each["name"]
        }
    assert plain == set((await served.kubectl("api-resources", "-o", "name")).stdout.split())
    assert {"pods", "widgets.example.com", "events.events.k8s.io"} <= plain
    assert (await http("GET", "/apis/example.com"))[1]["preferredVersion"]["version"] == "v1"


async def test_what_is_served_more_plainly_than_by_kubernetes(client, http):
    await client.create(r.CONFIG_MAPS, config_map("a"))
    controller = r.Resource("", "v1", "ReplicationController", "replicationcontrollers")
    await client.create(controller, named("a"))
    for path, headers, code in [
        ("/", {}, 404),
        ("/livez/ping", {}, 404),
        (f"{HERE}/replicationcontrollers/a/scale", {}, 404),
        (f"{HERE}/pods?fieldSelector=status.podIPs=10.0.0.1", {}, 400),
        (MAPS, {"Accept": "application/json;as=Table;v=v1beta1;g=meta.k8s.io"}, 406),
        (f"{MAPS}/a?resourceVersion=999999", {}, 200),
    ]:
        assert (await http("GET", path, **headers))[0] == code, path
    assert await http("GET", "/readyz?verbose") == (200, "ok")
    review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    _, answer = await http("POST", review, {}, Impersonate_User="u", Impersonate_Uid="1")
    assert answer["status"]["userInfo"] == {"username": "u", "groups": ["system:authenticated"]}
    schemas = (await http("GET", "/openapi/v3/api/v1"))[1]["components"]["schemas"]
    assert "enum" not in schemas["io.k8s.api.core.v1.PodSpec"]["properties"]["restartPolicy"]


async def test_metrics(http):
    await http("POST", MAPS, named("a"))
    families = text_string_to_metric_families((await http("GET", "/metrics"))[1])
    samples = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert samples["apiserver_request_total", "201", "CREATE", "configmaps"] == 1
    assert samples["apiserver_request_duration_seconds_count", "CREATE"] == 1
    assert samples["apiserver_storage_objects", "configmaps"] == 1


async def test_openapi_v2_has_the_schemas(http):
    _, swagger = await http("GET", "/openapi/v2")
    assert "replicas" in swagger["definitions"]["io.k8s.api.apps.v1.StatefulSetSpec"]["properties"]


async def test_kubectl_reads_openapi_v2_as_protobuf(served):
    explained = await served.kubectl("explain", "lws.spec.replicas", "--output=plaintext-openapiv2")
    assert "replicas <integer>" in explained.stdout


async def test_a_status_has_its_fields_in_kubernetes_order(http):
    _, status = await http("GET", f"{MAPS}/missing")
    assert list(status) == [
        "kind",
        "apiVersion",
        "metadata",
        "status",
        "message",
        "reason",
        "details",
        "code",
    ]


async def test_a_binding_binds_its_pod(http):
    pods = "/api/v1/namespaces/default/pods"
    await http(
        "POST", pods, {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    )
    await http(
        "POST", "/api/v1/namespaces/default/bindings", {"metadata": {"name": "a"}, "target": {"name": "n"}}
    )
    assert (await http("GET", f"{pods}/a"))[1]["spec"]["nodeName"] == "n"


async def test_deleting_a_collection_stops_at_its_limit(http):
    for name in "ab":
        await http("POST", MAPS, {"metadata": {"name": name}})
    await http("DELETE", f"{MAPS}?limit=1")
    assert [each["metadata"]["name"] for each in (await http("GET", MAPS))[1]["items"]] == ["b"]
