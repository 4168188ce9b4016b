"""The node's decisions, as data."""

import base64

import pytest

from covey.api.resources import CONFIG_MAPS, SECRETS
from covey.kubelet.container.environment import command_line, expand, make_environment, service_env_vars
from covey.kubelet.container.security_context import resolve_process_user
from covey.kubelet.container.status import back_off_seconds, crash_count_after
from covey.kubelet.ipam import PodIPAllocator
from covey.kubelet.pod.inputs import ConfigError, PodInputs
from covey.kubelet.pod.status import RuntimePodStatus, container_status, generate_pod_status
from covey.kubelet.probes.timing import ProbeState, after_probe, probe_schedule, should_report_failure
from covey.kubelet.volumes.files import projected_files, resolv_conf
from covey.ops.why.containers import explain_container


def pod(**spec):
    metadata = {"name": "p", "namespace": "n", "uid": "u", "labels": {"a/b.c": 'say "x"'}}
    return {"metadata": metadata, "spec": {"containers": [{"name": "c"}], **spec}}


def inputs(container=None, config=None, secret=None):
    encoded = {key: base64.b64encode(value).decode() for key, value in (secret or {}).items()}
    stored = {(CONFIG_MAPS, "c"): {"data": config}, (SECRETS, "s"): {"data": encoded}}
    subject = pod(containers=[{"name": "c", **(container or {})}])
    return PodInputs(subject, "10.244.0.2", lambda *key: stored.get(key), {"cpu": "8"})


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "$(B)-$(B)"),  # a value is never expanded again
        ("$$(A) $$$(A) $$", "$(A) $$(B) $"),
        ("$(date +%s) ${A} $A $(A", "$(date +%s) ${A} $A $(A"),
        ("$(echo $(A))", "$(echo $(A))"),
    ],
)
def test_expansion(text, expanded):
    assert expand(text, {"A": "$(B)", "B": "b"}) == expanded


@pytest.mark.parametrize(
    ("container", "words"),
    [
        ({}, "entry cmd"),
        ({"args": ["$(A)"]}, "entry a"),
        ({"command": ["x"]}, "x"),
        ({"command": ["x"], "args": ["y"]}, "x y"),
    ],
)
def test_command_line(container, words):
    assert command_line(container, ["entry"], ["cmd"], {"A": "a"}) == words.split()


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ({"fieldRef": {"fieldPath": "metadata.labels['a/b.c']"}}, 'say "x"'),
        ({"fieldRef": {"fieldPath": "status.hostIP"}}, "169.254.1.1"),
        ({"resourceFieldRef": {"resource": "requests.cpu"}}, "1"),
        ({"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}}, "250"),
        ({"resourceFieldRef": {"resource": "requests.memory", "divisor": "0"}}, "0"),
        ({"resourceFieldRef": {"resource": "limits.cpu"}}, "8"),
        ({"configMapKeyRef": {"name": "c", "key": "absent", "optional": True}}, None),
        ({"secretKeyRef": {"name": "s", "key": "k"}}, "$(X)"),
    ],
)
def test_value_from(source, value):
    container = {
        "name": "c",
        "env": [{"name": "V", "valueFrom": source}],
        "resources": {"requests": {"cpu": "250m"}},
    }
    assert make_environment(inputs(container, secret={"k": b"$(X)"}), container, []).get("V") == value


@pytest.mark.parametrize(
    ("key", "cause"), [("absent", "couldn't find key absent in Secret n/s"), ("k", "NUL")]
)
def test_an_unusable_variable_is_named(key, cause):
    container = {
        "name": "c",
        "env": [{"name": "V", "valueFrom": {"secretKeyRef": {"name": "s", "key": key}}}],
    }
    with pytest.raises(ConfigError, match=cause):
        make_environment(inputs(secret={"k": b"a\0b"}), container, [])


def test_service_variables():
    spec = {"clusterIP": "10.96.0.5", "ports": [{"name": "dns-udp", "port": 53, "protocol": "UDP"}]}
    external = {"metadata": {"name": "e"}, "spec": {"ports": [{"port": 1}]}}
    assert service_env_vars([{"metadata": {"name": "a-b"}, "spec": spec}, external]) == {
        "A_B_SERVICE_HOST": "10.96.0.5",
        "A_B_SERVICE_PORT": "53",
        "A_B_SERVICE_PORT_DNS_UDP": "53",
        "A_B_PORT": "udp://10.96.0.5:53",
        "A_B_PORT_53_UDP": "udp://10.96.0.5:53",
        "A_B_PORT_53_UDP_PROTO": "udp",
        "A_B_PORT_53_UDP_PORT": "53",
        "A_B_PORT_53_UDP_ADDR": "10.96.0.5",
    }


@pytest.mark.parametrize("key", ["../x", "/x", "a/../../x", "..data", ".", "a\0"])
def test_no_key_leaves_its_volume(key):
    with pytest.raises(ConfigError, match="not a path inside"):
        projected_files(inputs(config={key: ""}), {"configMap": {"name": "c"}}, str)


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (
            {
                "dnsConfig": {
                    "searches": ["x"],
                    "options": [{"name": "ndots", "value": "1"}, {"name": "edns0"}],
                }
            },
            "search n.svc.cluster.local svc.cluster.local cluster.local x|"
            "nameserver 10.96.0.10|options ndots:1 edns0",
        ),
        ({"dnsPolicy": "Default"}, "nameserver 10.96.0.10"),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["10.0.0.1"]}}, "nameserver 10.0.0.1"),
    ],
)
def test_resolv_conf(spec, text):
    assert resolv_conf(pod(**spec)).splitlines() == text.split("|")


@pytest.mark.parametrize(
    ("security", "image_user", "ids"),
    [
        ({}, "", (0, 0, ())),
        ({}, "app", (70, 71, (80,))),
        ({}, "70:extra", (70, 80, ())),
        ({"runAsUser": 5}, "app:extra", (5, 0, ())),
        ({"runAsGroup": 6, "fsGroup": 7, "supplementalGroupsPolicy": "Strict"}, "app", (70, 6, (7,))),
    ],
)
def test_identity(security, image_user, ids):
    identity = resolve_process_user(
        security, image_user, "junk\napp:x:70:71::/home/app:", "extra:x:80:other,app"
    )
    assert (identity.uid, identity.gid, identity.groups) == ids


@pytest.mark.parametrize(
    ("security", "image_user", "cause"),
    [
        ({"runAsNonRoot": True}, "app", "non-numeric"),
        ({"runAsNonRoot": True, "runAsUser": 0}, "5", "breaks non-root policy"),
        ({}, "ghost", 'user "ghost"'),
    ],
)
def test_an_unusable_identity_is_named(security, image_user, cause):
    with pytest.raises(ConfigError, match=cause):
        resolve_process_user(security, image_user, "", "")


@pytest.mark.parametrize(("at", "reported"), [(5.0, False), (5.9, False), (6.0, True), (20.0, True)])
def test_a_probe_that_goes_on_failing_is_reported_within_its_first_period(at, reported):
    schedule = probe_schedule({"readinessProbe": {"initialDelaySeconds": 5}}, "readiness", fast=False)
    assert should_report_failure(schedule, ProbeState(at), at) == reported


def test_why_tells_of_missing_subordinate_ids():
    status = {"name": "c", "ready": False, "restartCount": 0, "state": {"terminated": {"exitCode": 1}}}
    event = {"reason": "NoSubordinateIds", "message": "chown does not work"}
    assert "chown does not work" in str(explain_container(pod(), {"name": "c"}, status, [event]))


def verdict(kind, passes_from, *, fast=False, **probe):
    """The first verdict, and when it comes."""
    schedule = probe_schedule({f"{kind}Probe": probe}, kind, fast=fast)
    probe_state = ProbeState(schedule.first_at)
    for _ in range(10_000):
        at = probe_state.next_at
        probe_state = after_probe(schedule, probe_state, passed=at >= passes_from, at=at)
        if probe_state.passing is not None:
            return probe_state.passing, at
    raise AssertionError("no verdict")


@pytest.mark.parametrize(
    ("kind", "passes_from", "probe", "passing", "earliest", "latest"),
    [
        ("readiness", 0.3, {}, True, 0.3, 0.45),  # not a whole period later
        ("readiness", 0, {"initialDelaySeconds": 30}, True, 30, 30),
        ("readiness", 0, {"initialDelaySeconds": 30, "fast": True}, True, 0, 0),
        ("readiness", 0, {"successThreshold": 3}, True, 20, 20),
        ("startup", 29, {}, True, 29, 30),
        ("startup", 29, {"fast": True}, True, 29, 29.25),
        ("startup", 99, {}, False, 30, 30),
        ("startup", 99, {"fast": True, "initialDelaySeconds": 60}, False, 80, 80.25),
        ("liveness", 99, {"fast": True}, False, 30, 30),
    ],
)
def test_probe_timing(kind, passes_from, probe, passing, earliest, latest):
    result, at = verdict(kind, passes_from, **probe)
    assert result == passing
    assert earliest <= at <= latest


def test_back_off():
    assert [back_off_seconds(n) for n in range(1, 10)] == [0, 10, 20, 40, 80, 160, 300, 300, 300]
    assert (crash_count_after(5, ran_for=599), crash_count_after(5, ran_for=600)) == (6, 1)


@pytest.mark.parametrize(
    ("policy", "states", "phase"),
    [  # w waiting, r running, a digit the exit code
        ("Always", "rw", "Pending"),
        ("Always", "00", "Running"),
        ("OnFailure", "01", "Running"),
        ("OnFailure", "00", "Succeeded"),
        ("Never", "1r", "Running"),
        ("Never", "01", "Failed"),
    ],
)
def test_phase_and_that_a_second_pass_changes_nothing(policy, states, phase):
    shapes = {"w": {"waiting": {}}, "r": {"running": {}}} | {
        str(n): {"terminated": {"exitCode": n}} for n in (0, 1)
    }
    subject = pod(restartPolicy=policy, containers=[{"name": "a"}, {"name": "b"}])
    pairs = zip(subject["spec"]["containers"], states, strict=True)
    runtime_status = RuntimePodStatus(
        "10.244.0.2", {c["name"]: container_status(c, shapes[state]) for c, state in pairs}
    )
    status = generate_pod_status(subject, runtime_status, now=0)
    assert status["phase"] == phase
    assert generate_pod_status({**subject, "status": status}, runtime_status, now=100) == status


def test_an_address_is_kept_across_a_restart_and_not_reused_soon():
    addresses = PodIPAllocator()
    addresses.resume({**pod(), "status": {"podIP": "10.244.254.253"}})
    assert [addresses.allocate(uid) for uid in "uab"] == ["10.244.254.253", "10.244.254.254", "10.244.0.2"]
    addresses.release("b")
    assert addresses.allocate("c") == "10.244.0.3"
