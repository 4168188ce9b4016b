"""Request bodies in Kubernetes' protobuf encoding. Replies are always JSON, which every client accepts."""

from covey.api.errors import BadRequest
from covey.api.objects import Obj
from covey.apiserver.protobuf.messages import Decoder, table
from covey.apiserver.protobuf.wire_format import Malformed

MAGIC = b"k8s\0"


def decode_body(data: bytes) -> Obj:
    """The object that the client would have sent as JSON."""
    try:
        if not data.startswith(MAGIC):
            raise Malformed("it does not start with k8s\\0")
        decoder = Decoder()
        envelope = dict(decoder.fields(memoryview(data)[len(MAGIC) :]))
        identity: Obj = decoder.message("envelope", envelope.get(1, memoryview(b"")))
        api_version, kind = identity.get("apiVersion", ""), identity.get("kind", "")
        if (message := message_name(api_version, kind)) not in table():
            raise Malformed(f"no kind {kind[:100]!r} is registered for version {api_version[:100]!r}")
        body: Obj = decoder.message(message, envelope.get(2, memoryview(b"")))
    except Malformed as error:
        raise BadRequest(f"the protobuf body cannot be decoded: {error}") from None
    if not isinstance(body, dict):
        raise BadRequest(f"the protobuf body cannot be decoded: {kind} is not an object")
    return identity | body


def message_name(api_version: str, kind: str) -> str:
    """`rbac/v1.Role`"""
    if kind == "DeleteOptions":  # It goes under the version of whatever is being deleted.
        return "meta/v1.DeleteOptions"
    group, _, version = api_version.rpartition("/")
    return f"{group.partition('.')[0] or 'core'}/{version}.{kind}"
