import pytest

from covey.kubelet.container.environment import command_line, expand, make_environment, service_env_vars
from covey.kubelet.pod.inputs import ConfigError
from tests.kubelet.inputs import inputs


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
