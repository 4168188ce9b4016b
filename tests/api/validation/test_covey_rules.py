"""What covey refuses or warns of beyond what Kubernetes does."""

import pytest

from covey.api.errors import BadRequest, Invalid
from covey.api.manifest.parse import parse_manifests
from covey.api.objects import Key, key_of, with_metadata
from covey.api.resources import CRDS, LEADER_WORKER_SETS, PODS
from covey.api.verbs import FieldValidation, PatchType, WriteOptions
from covey.ops.manifest_files import read_manifests
from tests.api.validation.cases import DRY, short
from tests.api.validation.objects import CLAIM_SPEC, RESOURCES, changed, make
from tests.support.programs import public_manifests

pytestmark = pytest.mark.asyncio(loop_scope="module")

_UNREADY = "service.alpha.kubernetes.io/tolerate-unready-endpoints"


async def warnings_of(client, obj):
    warnings = []
    await client.create(RESOURCES[obj["kind"]], obj, WriteOptions(dry_run=True, on_warning=warnings.append))
    return warnings


REFUSED = [
    ("StatefulSet", f"name: {'a' * 53}", "must be no more than 52 characters"),
    ("StatefulSet", f"name: {'a' * 57}", "must be no more than 52 characters"),
    ("StatefulSet", f"name: {'a' * 60}", "must be no more than 52 characters"),
    *(("StatefulSet", f"annotations.covey/burst: '{b}'", "burst]") for b in ("0", "101%", "most", "", "-1")),
    ("StatefulSet", "annotations: {statefulset.alpha.kubernetes.io/burst: 'true'}", "majority or all"),
    ("StatefulSet", "spec.updateStrategy.rollingUpdate.maxUnavailable: 0", "cannot be 0"),
    ("StatefulSet", f"spec.volumeClaimTemplates: [{{spec: {CLAIM_SPEC}}}]", "metadata.name: Required"),
    ("StatefulSet", "spec.template.spec.containers.0.image: ' a'", "leading or trailing whitespace"),
    ("LeaderWorkerSet", "annotations.covey/burst: 0%", "must be a count of 1 or more"),
    ("LeaderWorkerSet", "name: 1a", "DNS-1035 label"),
    ("LeaderWorkerSet", f"name: {'a' * 62}", "must be no more than 61 characters"),
    ("LeaderWorkerSet", f"name: {'a' * 59}, group.size: 11", "must be no more than 58 characters"),
    ("LeaderWorkerSet", f"name: {'a' * 61}, spec.replicas: 10, rolling.maxSurge: 1%", "no more than 60"),
    ("LeaderWorkerSet", "spec.replicas: 3, rolling.maxUnavailable: 30%", "must not be 0 when `maxSurge`"),
    ("LeaderWorkerSet", "worker.containers.0.imagee: x", 'workerTemplate.spec.containers[0].imagee"'),
    ("LeaderWorkerSet", "worker.containers.0.args: [1]", "args[0]: cannot unmarshal number 1"),
    ("LeaderWorkerSet", "worker.restartPolicy: Never", "workerTemplate.spec.restartPolicy: Unsupported"),
    ("LeaderWorkerSet", "group.leaderTemplate: {}", "leaderTemplate.spec.containers: Required value"),
    ("LeaderWorkerSet", "group.volumeClaimTemplates: [{metadata: {name: d}}]", "accessModes: Required"),
    ("LeaderWorkerSet", "annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: a b}", "name part"),
    ("Service", "annotations.covey/affinity: 'zone, a b'", "in 'a b', the name part must"),
    ("Service", "annotations.covey/affinity: ''", "must be label keys separated by commas"),
    ("Service", "annotations: {covey/affinity: a, covey/affinity-min-endpoints: '0'}", "1 or more"),
    ("Service", "annotations.covey/affinity: a, spec.clusterIP: None", "a headless Service has none"),
    ("Service", "annotations.covey/affinity: a, spec: {type: ExternalName, externalName: b}", "has none"),
    ("Pod", 'spec.dnsConfig.options: [{name: "a\\nnameserver"}]', "must not contain whitespace"),
    ("Pod", "spec.hostAliases: [{ip: 010.0.0.1}]", "must be a valid IP address"),
]

WARNED = [
    ("Ingress", "", "covey stores Ingress objects but does not act on them"),
    ("Pod", "container.imagee: x", 'unknown field "spec.containers[0].imagee"'),
    ("Pod", "spec.hostNetwork: true", "spec.hostNetwork: covey gives every pod a network of its own"),
    ("Pod", "spec.priorityClassName: missing", "spec.priorityClassName: covey has no priorities"),
    ("Pod", "container.securityContext.privileged: true", "spec.containers[0].securityContext.privileged: "),
    ("Pod", "container.resources.limits: {cpu: 1, hugepages-2Mi: 2Mi}", "limits on hugepages-2Mi"),
    ("Pod", "container.restartPolicy: Never", "only Always on an init container has an effect"),
    ("Pod", "container.lifecycle.stopSignal: SIGINT", "Kubernetes 1.34 drops this field"),
    ("Pod", "spec.volumes: [{name: v, nfs: {}}]", "spec.volumes[0].nfs: covey cannot mount this type"),
    ("StatefulSet", "spec.updateStrategy.rollingUpdate.maxUnavailable: 2", "feature gate"),
    ("StatefulSet", "annotations.covey/brust: all", "did you mean covey/burst?"),
    ("StatefulSet", "spec.template.metadata.annotations.covey/burst: all", "only in the metadata of a"),
    ("Deployment", "annotations.covey/burst: all", "only in the metadata of a StatefulSet or Leader"),
    ("LeaderWorkerSet", "worker.hostPID: true", "spec.leaderWorkerTemplate.workerTemplate.spec.hostPID: "),
    ("LeaderWorkerSet", f"name: {'a' * 53}", "too long for upstream's controller"),
    (
        "LeaderWorkerSet",
        f"group.volumeClaimTemplates: [{{metadata: {{name: d, labels: {{a: b}}}}, spec: {CLAIM_SPEC}}}]",
        "volumeClaimTemplates[0].metadata.labels: upstream's controller leaves this field out",
    ),
    (
        "LeaderWorkerSet",
        f"group.volumeClaimTemplates: [{{metadata: {{name: d}}, spec: {CLAIM_SPEC}}}], "
        "group.volumeClaimTemplates.0.spec.volumeName: v",
        "volumeClaimTemplates[0].spec.volumeName: upstream's controller leaves this field out",
    ),
    ("Service", f"annotations: {{{_UNREADY}: 'true'}}", "Kubernetes no longer reads this annotation"),
    ("Service", "annotations.covey/affinity: a, spec.trafficDistribution: PreferClose", "ignored, because"),
    ("Service", "annotations.covey/affinity-min-endpoints: '2'", "ignored without covey/affinity"),
    ("PersistentVolumeClaim", "spec.volumeMode: Block", "spec.volumeMode: a claim is an empty directory"),
    ("CustomResourceDefinition", r"schema.properties.a: {type: string, pattern: '\pL{1,999}'}", "too large"),
]

QUIET = [
    ("StatefulSet", f"name: {'a' * 52}, annotations.covey/burst: majority"),
    ("LeaderWorkerSet", "annotations.covey/burst: 50%, spec.replicas: 0, rolling.maxUnavailable: 0"),
    (
        "Service",
        "annotations: {covey/affinity: 'kubernetes.io/hostname, b', covey/affinity-min-endpoints: '2'}",
    ),
    ("Pod", "container.securityContext: {privileged: false, seLinuxOptions: {}}, spec.hostUsers: true"),
    ("Pod", "container.resources: {limits: {a.io/gpu: 1, memory: 1Gi}, requests: {cpu: 1}}"),
]


@pytest.mark.parametrize(("kind", "changes", "message"), REFUSED, ids=short)
async def test_refused(client, kind, changes, message):
    with pytest.raises((Invalid, BadRequest)) as refusal:
        await client.create(RESOURCES[kind], make(kind, changes), DRY)
    assert message in refusal.value.message


@pytest.mark.parametrize(("kind", "changes", "message"), WARNED, ids=short)
async def test_warned(client, kind, changes, message):
    [warning] = await warnings_of(client, make(kind, changes))
    assert message in warning


@pytest.mark.parametrize(("kind", "changes"), QUIET, ids=short)
async def test_quiet(client, kind, changes):
    assert await warnings_of(client, make(kind, changes)) == []


async def test_scaling_past_the_longest_name_is_refused(client):
    key = key_of(await client.create(LEADER_WORKER_SETS, make("LeaderWorkerSet", f"name: {'a' * 61}")))
    await client.patch(LEADER_WORKER_SETS, key, {"spec": {"replicas": 10}}, subresource="scale")
    with pytest.raises(Invalid, match="must be no more than 60 characters: with 11 groups of 1"):
        await client.patch(LEADER_WORKER_SETS, key, {"spec": {"replicas": 11}}, subresource="scale")
    assert (await client.get(LEADER_WORKER_SETS, key))["spec"]["replicas"] == 10


async def test_scaling_down_may_round_max_unavailable_to_nothing(client):
    obj = make("LeaderWorkerSet", "name: shrinking, spec.replicas: 4, rolling.maxUnavailable: 25%")
    key, warnings = key_of(await client.create(LEADER_WORKER_SETS, obj)), []
    await client.patch(LEADER_WORKER_SETS, key, {"spec": {"replicas": 3}}, subresource="scale")
    options = WriteOptions(on_warning=warnings.append)
    await client.patch(LEADER_WORKER_SETS, key, {"spec": {"replicas": 2}}, options=options)
    assert ["upstream refuses this manifest" in warning for warning in warnings] == [True]


async def test_a_leader_worker_set_gets_upstreams_defaults_and_keeps_its_templates_as_written(client):
    obj = make("LeaderWorkerSet", "group.restartPolicy: Default, worker.stray: 1")
    obj["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["volumes"] = None
    stored = await client.create(
        LEADER_WORKER_SETS, obj, WriteOptions(dry_run=True, validation=FieldValidation.IGNORE)
    )
    template = {"spec": {"containers": [{"name": "c", "image": "app:1"}]}}
    assert stored["spec"] == {
        "replicas": 1,
        "startupPolicy": "LeaderCreated",
        "networkConfig": {"subdomainPolicy": "Shared"},
        "leaderWorkerTemplate": {"size": 1, "restartPolicy": "None", "workerTemplate": template},
        "rolloutStrategy": {
            "type": "RollingUpdate",
            "rollingUpdateConfiguration": {"maxUnavailable": 1, "maxSurge": 0, "partition": 0},
        },
    }


async def test_the_built_in_definition_cannot_be_reshaped(client):
    crd = await client.get(CRDS, Key("", LEADER_WORKER_SETS.id))
    await client.update(CRDS, changed(crd, "metadata.labels.a: b"), options=WriteOptions(dry_run=True))
    for change in ("schema.properties: {}", "spec.names.shortNames: [x], spec.versions.0.served: false"):
        with pytest.raises(Invalid, match="built into covey"):
            await client.update(CRDS, changed(crd, change))


async def test_a_pod_gets_its_token_unless_its_account_withholds_it(client):
    account = make("ServiceAccount", "automountServiceAccountToken: false, imagePullSecrets: [{name: s}]")
    await client.create(RESOURCES["ServiceAccount"], account)
    spec = (await client.create(PODS, make("Pod"), DRY))["spec"]
    [volume], [mount] = spec["volumes"], spec["containers"][0]["volumeMounts"]
    assert (mount["name"], mount["mountPath"]) == (
        volume["name"],
        "/var/run/secrets/kubernetes.io/serviceaccount",
    )
    spec = (await client.create(PODS, make("Pod", "spec.serviceAccountName: a"), DRY))["spec"]
    assert "volumes" not in spec
    assert spec["imagePullSecrets"] == [{"name": "s"}]


async def test_a_pods_address_is_checked_when_a_client_writes_it(client):
    key, by_hand = (
        key_of(await client.create(PODS, make("Pod", "name: kept"))),
        WriteOptions(field_manager="kubectl"),
    )
    with pytest.raises(Invalid, match=r"status\.podIP"):
        await client.patch(PODS, key, {"status": {"podIP": "1; x"}}, subresource="status", options=by_hand)


async def test_default_mode_in_octal_and_in_decimal(client):
    def pod(mode):
        text = f"""
            apiVersion: v1
            kind: Pod
            metadata: {{name: a, namespace: default}}
            spec:
              containers: [{{name: c, image: i}}]
              volumes: [{{name: v, configMap: {{name: c, defaultMode: {mode}}}}}]"""
        return parse_manifests(text.encode(), "app.yaml")[0].obj

    for mode in ("0555", "0o555"):
        stored = await client.create(PODS, pod(mode), DRY)
        assert stored["spec"]["volumes"][0]["configMap"]["defaultMode"] == 365
    with pytest.raises(Invalid, match="defaultMode: Invalid value: 555: must be a number between 0 and 0777"):
        await client.create(PODS, pod("555"), DRY)


async def test_errors_and_lists_are_bounded(client):
    pod = make("Pod")
    pod["spec"]["containers"] = [{}] * 5000
    with pytest.raises(Invalid) as refusal:
        await client.create(PODS, pod)
    assert len(refusal.value.details["causes"]) == 100
    pod["spec"]["containers"] = [{}] * 1_000_000
    with pytest.raises(BadRequest, match="containers: must have at most 20000 items"):
        await client.create(PODS, pod)


@pytest.mark.skipif(not public_manifests(), reason="the public manifests are absent")
async def test_every_public_manifest_applies_and_applies_again_unchanged(client):
    options = WriteOptions(field_manager="test", validation=FieldValidation.STRICT)
    for path in public_manifests():
        await client.create(RESOURCES["Namespace"], make("Namespace", f"name: {path.stem}"))
        for document in read_manifests([str(path)]):
            resource = RESOURCES[document.obj["kind"]]
            obj = with_metadata(document.obj, namespace=path.stem if resource.namespaced else "")
            first, second = [
                await client.patch(resource, key_of(obj), obj, PatchType.APPLY, "", options) for _ in range(2)
            ]
            assert second == first, document.where
