import socket
import subprocess
from contextlib import suppress

import dns.exception
import dns.message
import dns.query
import dns.reversename
import pytest

from tests.e2e.clients.user import stateful_set
from tests.support.programs import program
from tests.support.waiting import until

COREFILE = """.:{port} {{
  bind 127.0.0.1
  kubernetes cluster.local in-addr.arpa {{
    kubeconfig {kubeconfig} covey
  }}
}}
"""


@pytest.fixture
def ask(user, tmp_path):
    """Asks a CoreDNS that watches covey. The answers are sorted text."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    corefile = tmp_path / "Corefile"
    corefile.write_text(COREFILE.format(port=port, kubeconfig=user.kubeconfig))

    def answers(name, kind="A"):
        with suppress(OSError, dns.exception.Timeout):
            reply = dns.query.tcp(dns.message.make_query(name, kind), "127.0.0.1", port=port, timeout=1)
            return sorted(record.to_text() for records in reply.answer for record in records)

    with subprocess.Popen([program("coredns"), "-conf", corefile], env={}) as process:
        try:
            yield answers
        finally:
            process.kill()


def service(name, **spec):
    spec = {"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80}], **spec}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def test_coredns_follows_services_and_pods(simulated, user, ask):
    here, zone = {"namespace": user.namespace}, f"{user.namespace}.svc.cluster.local."
    simulated.apply(service("web", clusterIP="None"), service("front"), stateful_set(replicas=2), **here)
    simulated.wait(**here)
    first, second = (simulated.get(f"web-{n}", **here)["status"]["podIP"] for n in range(2))
    front = simulated.get("svc/front", **here)["spec"]["clusterIP"]

    until(lambda: ask(f"web.{zone}") == sorted([first, second]))
    assert ask(f"web-1.web.{zone}") == [second]
    assert ask(f"front.{zone}") == [front]
    assert ask(f"_http._tcp.web.{zone}", "SRV") == [f"0 50 80 web-{n}.web.{zone}" for n in range(2)]
    assert ask(dns.reversename.from_address(front), "PTR") == [f"front.{zone}"]

    simulated.apply(stateful_set(replicas=1), **here)
    until(lambda: ask(f"web.{zone}") == [first])
    assert ask(f"web-1.web.{zone}") == []
