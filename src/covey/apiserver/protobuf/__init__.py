"""Request bodies in Kubernetes' protobuf encoding. Replies are always JSON, which every client accepts."""

from covey.api.errors import BadRequest
from covey.api.objects import Obj
from covey.apiserver.protobuf.messages import Decoder, message_table
from covey.apiserver.protobuf.wire_format import DecodeError

MAGIC = b"k8s\0"


def decode_body(data: bytes) -> Obj:
    """The object that the client would have sent as JSON."""
    try:
        if not data.startswith(MAGIC):
            raise DecodeError("it does not start with k8s\\0")
        decoder = Decoder()
        envelope = dict(decoder.fields(memoryview(data)[len(MAGIC) :]))
        type_meta: Obj = decoder.message("envelope", envelope.get(1, memoryview(b"")))
        api_version, kind = type_meta.get("apiVersion", ""), type_meta.get("kind", "")
        if (message := message_name(api_version, kind)) not in message_table():
            raise DecodeError(f"no kind {kind[:100]!r} is registered for version {api_version[:100]!r}")
        body: Obj = decoder.message(message, envelope.get(2, memoryview(b"")))
    except DecodeError as error:
        raise BadRequest(f"the protobuf body cannot be decoded: {error}") from None
    if not isinstance(body, dict):
        raise BadRequest(f"the protobuf body cannot be decoded: {kind} is not an object")
    return type_meta | body


def message_name(api_version: str, kind: str) -> str:
    """The name of a kind's message in fields.txt, such as `rbac/v1.Role`."""
    if kind == "DeleteOptions":  # It goes under the version of whatever is being deleted.
        return "meta/v1.DeleteOptions"
    group, _, version = api_version.rpartition("/")
    return f"{group.partition('.')[0] or 'core'}/{version}.{kind}"
