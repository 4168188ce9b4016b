"""DNS answers, read back with dnspython."""

import asyncio

import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.api.resources import ENDPOINTS, SERVICES
from covey.apiserver.local_client import open_local_client
from covey.controllers.endpoints.controller import EndpointsController
from covey.dns.responder import Responder
from covey.dns.upstreams import nameservers
from covey.reconcile.context import Context
from tests.support.network_objects import add_pod, add_service, endpoints, key, set_ready
from tests.support.waiting import running

SVC = "default.svc.cluster.local."
WEB = {"app": "web"}
HTTP = [{"name": "http", "port": 80, "targetPort": 8080}]


async def create_objects(client):
    await add_service(client, "web", WEB, HTTP, clusterIP="None")
    await add_service(client, "front", WEB, HTTP, clusterIP="10.96.0.80")
    await add_service(client, "portless", WEB, (), clusterIP="None")
    await add_service(client, "empty", {"app": "none"}, clusterIP="None")
    for n in range(3):
        await add_pod(
            client, f"web-{n}", f"10.244.0.{n + 1}", WEB, ready=n < 2, hostname=f"web-{n}", subdomain="web"
        )
    await add_service(client, "many", None, HTTP, clusterIP="None")
    await client.create(
        ENDPOINTS, endpoints("many", [f"10.1.0.{n}" for n in range(1, 101)], [{"name": "http", "port": 80}])
    )
    await add_service(client, "six", None, clusterIP="None")
    await client.create(ENDPOINTS, endpoints("six", ["fd00::1"]))
    aliases = {
        "alias": f"front.{SVC}",
        "to-many": f"many.{SVC}",
        "loop": f"loop.{SVC}",
        "outer": "db.example",
    }
    for name, target in {**aliases, "dangling": f"none.{SVC}"}.items():
        await add_service(client, name, None, (), type="ExternalName", externalName=target)


@pytest.fixture(scope="module")
def responder(tmp_path_factory):
    """Its informers keep what they saw after the API has closed."""

    async def build():
        async with open_local_client(tmp_path_factory.mktemp("api")) as client:
            context = Context(client)
            built, controller = Responder(context.informers, forward=False), EndpointsController(context)
            async with running(context, controller):
                await create_objects(client)
                await controller.settled()
        return built

    return asyncio.run(build())


def ask(responder, name, kind="A", *, stream=False, **options):
    query = dns.message.make_query(name, kind, **options)
    packet = responder.respond(query.to_wire(), stream=stream)
    response = dns.message.from_wire(packet, one_rr_per_rrset=True)
    assert query.is_response(response)
    response.size = len(packet)
    return response


def data(section):
    return [rdata.to_text() for rrset in section for rdata in rrset]


@pytest.mark.parametrize(
    ("name", "kind", "answers"),
    [
        (f"front.{SVC}", "A", ["10.96.0.80"]),
        (f"kubernetes.{SVC}", "A", ["10.96.0.1"]),
        ("kube-dns.kube-system.svc.cluster.local", "A", ["10.96.0.10"]),
        (f"web.{SVC}", "A", ["10.244.0.1", "10.244.0.2"]),
        (f"web-1.web.{SVC}", "A", ["10.244.0.2"]),
        (f"10-244-0-2.front.{SVC}", "A", ["10.244.0.2"]),
        (f"six.{SVC}", "AAAA", ["fd00::1"]),
        ("10-244-9-9.default.pod.cluster.local", "A", ["10.244.9.9"]),
        (f"_http._tcp.front.{SVC}", "SRV", [f"0 100 80 front.{SVC}"]),
        (f"_http._tcp.web.{SVC}", "SRV", [f"0 50 8080 web-{n}.web.{SVC}" for n in (0, 1)]),
        ("80.0.96.10.in-addr.arpa", "PTR", [f"front.{SVC}"]),
        (f"alias.{SVC}", "A", ["10.96.0.80", f"front.{SVC}"]),
        (f"portless.{SVC}", "A", ["10.244.0.1", "10.244.0.2"]),
        (f"alias.{SVC}", "CNAME", [f"front.{SVC}"]),
        (f"outer.{SVC}", "A", ["db.example."]),
        ("dns-version.cluster.local", "TXT", ['"1.1.0"']),
    ],
)
def test_records(responder, name, kind, answers):
    response = ask(responder, name, kind)
    assert (response.rcode(), sorted(data(response.answer))) == (dns.rcode.NOERROR, answers)
    assert {rrset.ttl for rrset in response.answer} == {0}


@pytest.mark.parametrize(
    ("name", "kind", "code"),
    [
        (f"front.{SVC}", "AAAA", "NOERROR"),
        (f"web-0.web.{SVC}", "MX", "NOERROR"),
        (f"portless.{SVC}", "SRV", "NOERROR"),
        (SVC, "A", "NOERROR"),
        ("svc.cluster.local", "A", "NOERROR"),
        (f"web-2.web.{SVC}", "A", "NXDOMAIN"),  # not ready
        (f"web-9.web.{SVC}", "AAAA", "NXDOMAIN"),
        (f"empty.{SVC}", "A", "NXDOMAIN"),
        (f"_http._udp.web.{SVC}", "SRV", "NXDOMAIN"),
        (f"web-0\\.web.{SVC}", "A", "NXDOMAIN"),  # one label with a dot in it
        ("nowhere.svc.cluster.local", "A", "NXDOMAIN"),
        ("9.9.244.10.in-addr.arpa", "PTR", "NXDOMAIN"),
        ("example.com", "A", "NXDOMAIN"),  # offline
    ],
)
def test_negative_answers_cannot_be_cached(responder, name, kind, code):
    response = ask(responder, name, kind)
    assert (dns.rcode.to_text(response.rcode()), response.answer) == (code, [])
    (soa,) = response.authority
    assert (soa.rdtype, soa.ttl, soa[0].minimum) == (dns.rdatatype.SOA, 0, 0)


def test_the_stable_name_is_the_first_reverse_name(responder):
    for _ in range(10):
        names = data(ask(responder, "1.0.244.10.in-addr.arpa", "PTR").answer)
        assert names == [f"web-0.web.{SVC}", f"10-244-0-1.front.{SVC}", f"10-244-0-1.portless.{SVC}"]


def test_srv_answers_carry_addresses(responder):
    assert sorted(data(ask(responder, f"web.{SVC}", "SRV").additional)) == ["10.244.0.1", "10.244.0.2"]


def test_letter_case_is_ignored_and_echoed(responder):
    (rrset,) = ask(responder, "FroNt.DEFAULT.svc.Cluster.Local").answer
    assert rrset.to_text() == "FroNt.DEFAULT.svc.Cluster.Local. 0 IN A 10.96.0.80"


def test_the_first_address_varies(responder):
    assert len({data(ask(responder, f"many.{SVC}").answer)[0] for _ in range(10)}) > 1


@pytest.mark.parametrize("kind", ["A", "SRV"])
@pytest.mark.parametrize("name", ["many", "to-many"])
@pytest.mark.parametrize("size", [None, 100, 1232, 4096, 16384])
def test_a_hundred_pods_fit_the_client_or_set_tc(responder, name, kind, size):
    def records(response):
        return {r.to_text() for r in response.answer if r.rdtype == dns.rdatatype.from_text(kind)}

    options = {"use_edns": 0, "payload": size} if size else {}
    udp = ask(responder, f"{name}.{SVC}", kind, **options)
    assert udp.size <= max(512, size or 0)
    assert bool(udp.flags & dns.flags.TC) == (len(records(udp)) < 100)
    assert records(udp)
    assert udp.edns == (0 if size else -1)
    tcp = ask(responder, f"{name}.{SVC}", kind, stream=True, **options)
    assert (len(records(tcp)), tcp.flags & dns.flags.TC) == (100, 0)
    assert (tcp.answer[0].rdtype == dns.rdatatype.CNAME) == (name == "to-many")


def test_an_alias_to_nothing(responder):
    response = ask(responder, f"dangling.{SVC}")
    assert (response.rcode(), data(response.answer)) == (dns.rcode.NXDOMAIN, [f"none.{SVC}"])


def test_what_it_cannot_serve(responder):
    assert ask(responder, f"loop.{SVC}").rcode() == dns.rcode.SERVFAIL
    assert ask(responder, "version.bind", "TXT", rdclass="CH").rcode() == dns.rcode.REFUSED
    assert ask(responder, f"web.{SVC}", use_edns=1).rcode() == dns.rcode.BADVERS


QUESTION = b"\x03web\x00\x00\x01\x00\x01"
ONE_QUESTION = b"id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"


@pytest.mark.parametrize(
    ("packet", "code"),
    [
        (b"", None),
        (ONE_QUESTION[:11], None),
        (b"id\x81" + ONE_QUESTION[3:] + QUESTION, None),  # a response
        (b"id\x28" + ONE_QUESTION[3:] + QUESTION, dns.rcode.NOTIMP),  # an update
        (ONE_QUESTION, dns.rcode.FORMERR),
        (ONE_QUESTION + QUESTION[:-1], dns.rcode.FORMERR),
        (ONE_QUESTION + b"\xc0\x0c\x00\x01\x00\x01", dns.rcode.FORMERR),  # a name that points at itself
        (ONE_QUESTION + b"\x01a" * 128 + QUESTION[4:], dns.rcode.FORMERR),
        (ONE_QUESTION[:-2] + b"\xff\xff" + QUESTION, dns.rcode.FORMERR),
    ],
)
def test_malformed_packets(responder, packet, code):
    response = responder.respond(packet, stream=False)
    assert (response and dns.message.from_wire(response).rcode()) == code


@st.composite
def packets(draw):
    label = st.sampled_from([b"web", b"default", b"_tcp", b"_http", b"1-2-3-4", b"10"]) | st.binary(
        min_size=1, max_size=9
    )
    zone = draw(st.sampled_from([SVC, "default.pod.cluster.local.", "cluster.local.", "in-addr.arpa.", "."]))
    name = dns.name.Name(draw(st.lists(label, max_size=4))).concatenate(dns.name.from_text(zone))
    kind = draw(st.sampled_from([1, 5, 6, 12, 28, 33, 41, 252, 255]))
    packet = bytearray(
        dns.message.make_query(name, kind, use_edns=draw(st.sampled_from([-1, 0])), id=1).to_wire()
    )
    for at, byte in draw(
        st.lists(st.tuples(st.integers(0, len(packet) - 1), st.integers(0, 255)), max_size=3)
    ):
        packet[at] = byte
    return bytes(packet[: draw(st.just(999) | st.integers(0, 80))]) + draw(st.just(b"") | st.binary())


@settings(max_examples=400)
@given(packet=packets() | st.binary(max_size=60))
def test_any_packet_gets_silence_or_a_sound_response(responder, packet):
    response = responder.respond(packet, stream=False)
    if response is None:
        assert len(packet) < 12 or packet[2] & 0x80
    elif not packet[2] & 0x78:
        assert dns.message.from_wire(response).id == int.from_bytes(packet[:2])
        assert responder.rendered.get(packet[2:], response[2:]) == response[2:]


async def test_answers_change_as_the_api_does(client):
    context = Context(client)
    responder, controller = Responder(context.informers, forward=False), EndpointsController(context)
    async with running(context, controller):
        for change, answers in [
            (lambda: add_pod(client, "web-0", "10.244.0.1", WEB, hostname="web-0", subdomain="web"), []),
            (lambda: add_service(client, "web", WEB, clusterIP="None"), ["10.244.0.1"]),
            (lambda: set_ready(client, "web-0", False), []),
            (lambda: set_ready(client, "web-0", True), ["10.244.0.1"]),
            (lambda: client.delete(SERVICES, key("web")), []),
        ]:
            await change()
            await controller.settled()
            assert not responder.rendered or not answers
            assert data(ask(responder, f"web-0.web.{SVC}").answer) == answers


def test_nameservers():
    assert nameservers("# nameserver 1.1.1.1\nnameserver\nnameserver 192.0.2.1 # x\nsearch a") == [
        "192.0.2.1"
    ]
    assert nameservers("") == ["127.0.0.1"]
