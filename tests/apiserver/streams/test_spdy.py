import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.apiserver.streams import spdy


def control(kind, body):
    return struct.pack(">HHI", 0x8003, kind, len(body)) + body


def syn_stream(compressor, stream, block):
    headers = compressor.compress(block) + compressor.flush(zlib.Z_SYNC_FLUSH)
    return control(1, stream.to_bytes(4) + bytes(6) + headers)


def header_block(**headers):
    words = [word.encode() for pair in headers.items() for word in pair]
    return len(headers).to_bytes(4) + b"".join(len(word).to_bytes(4) + word for word in words)


def compressor():
    return zlib.compressobj(zdict=spdy.DICTIONARY)


def test_the_dictionary_is_the_protocols():
    assert zlib.adler32(spdy.DICTIONARY) == 0xE3C6A7C2


@given(st.integers(1, 80))
def test_frames_survive_any_split(size):
    shared = compressor()
    wire = b"".join(syn_stream(shared, stream, header_block(port="80")) for stream in (1, 3))
    wire += (
        spdy.data_frame(3, b"hello", last=True) + control(6, (7).to_bytes(4)) + spdy.refused_stream_frame(1)
    )
    framer = spdy.Framer()
    frames = [frame for at in range(0, len(wire), size) for frame in framer.receive(wire[at : at + size])]
    assert [(type(frame), *frame) for frame in frames] == [
        (spdy.SynStream, 1, {"port": "80"}),
        (spdy.SynStream, 3, {"port": "80"}),
        (spdy.Data, 3, b"hello", True),
        (spdy.Ping, 7),
        (spdy.RstStream, 1),
    ]


@pytest.mark.parametrize(
    ("wire", "cause"),
    [
        (syn_stream(compressor(), 1, bytes(10_000_000)), "too large"),
        (syn_stream(compressor(), 1, b"\xff" * 8), "malformed"),
        (control(1, bytes(10) + b"not zlib"), "cannot be decompressed"),
        (struct.pack(">II", 1, 0xFFFFFF), "over 1048576 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_ends_the_connection(wire, cause):
    with pytest.raises(spdy.ProtocolError, match=cause):
        list(spdy.Framer().receive(wire))


noise = st.binary(max_size=24)
frames = (
    noise
    | st.builds(control, st.integers(0, 10), noise)
    | noise.map(lambda b: syn_stream(compressor(), 1, b))
)


@given(st.lists(frames, max_size=4).map(b"".join))
def test_any_bytes_give_frames_or_a_protocol_error(wire):
    with suppress(spdy.ProtocolError):
        assert all(isinstance(frame, spdy.Frame) for frame in spdy.Framer().receive(wire))
