from contextlib import suppress

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.api.errors import BadRequest
from covey.api.resources import BUILT_IN
from covey.apiserver.protobuf import decode_body, message_name
from covey.apiserver.protobuf.messages import fields_of, message_table


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *content):
    if content and isinstance(content[0], int):
        return varint(number << 3) + varint(content[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in content)
    return varint(number << 3 | 2) + varint(len(data)) + data


def body(api_version, kind, *fields):
    return b"k8s\0" + field(1, field(1, api_version), field(2, kind)) + field(2, *fields)


def test_a_zero_stays_only_where_the_client_meant_it():
    metadata = field(1, field(1, "web"), field(2, ""), field(8), field(11, field(1, "a"), field(2, "")))
    spec = field(2, field(1, 0), field(5, 0), field(6, -1), field(999, "from a newer client"))
    assert decode_body(body("apps/v1", "Deployment", metadata, spec)) == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "labels": {"a": ""}},
        "spec": {"replicas": 0, "revisionHistoryLimit": -1},
    }


def test_times_and_bytes():
    renewed = field(2, field(4, field(1, 86400), field(2, 1500)))
    lease = decode_body(body("coordination.k8s.io/v1", "Lease", renewed))
    assert lease["spec"] == {"renewTime": "1970-01-02T00:00:00.000001Z"}
    secret = decode_body(body("v1", "Secret", field(2, field(1, "k"), field(2, b"\xff"))))
    assert secret["data"] == {"k": "/w=="}


def test_the_table_covers_every_served_kind_and_all_it_refers_to():
    assert {
        message_name(resource.api_version, resource.kind) for resource in BUILT_IN
    } <= message_table().keys()
    used = {entry.type for message in message_table() for entry in fields_of(message).values()}
    assert used - message_table().keys() == {"string", "bytes", "int", "bool", "double"}


def nested_schema(depth):
    schema = b""
    for _ in range(depth):
        schema = field(28, schema)
    return body(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", field(2, field(7, field(4, field(1, schema))))
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"{}", "does not start with k8s"),
        (body("v1", "Unheard"), "no kind 'Unheard'"),
        (body("v1", "Pod", field(1, field(1, 5))), "metadata: name: wrong wire type"),
        (body("v1", "Pod", b"\x0a\x7f"), "unexpected end"),
        (body("v1", "Pod", b"\xff" * 11), "too long"),
        (
            body("v1", "Pod", field(1, field(8, field(1, 1 << 62)))),
            "creationTimestamp: a time is out of range",
        ),
        (body("v1", "Pod", field(2, field(2) * 200_001)), "more than 200000 fields"),
        (nested_schema(2000), "nested more than 100 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_body_is_a_bad_request(data, cause):
    with pytest.raises(BadRequest, match=cause):
        decode_body(data)


numbers = st.integers(1, 12)
messages = st.recursive(
    st.builds(field, numbers, st.integers(-1, 1 << 63) | st.binary(max_size=4)) | st.binary(max_size=2),
    lambda inner: st.builds(
        lambda number, parts: field(number, *parts), numbers, st.lists(inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(st.sampled_from(BUILT_IN), st.lists(messages, max_size=3))
def test_any_body_gives_json_or_a_bad_request(resource, fields):
    with suppress(BadRequest):
        decoded = decode_body(body(resource.api_version, resource.kind, *fields))
        assert orjson.loads(orjson.dumps(decoded))["kind"] == resource.kind
