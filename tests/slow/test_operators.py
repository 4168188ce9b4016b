"""What operators and their clients need of a real cluster."""

import json
import os
import subprocess
import urllib.request

import pytest

from covey import Cluster
from covey.api.objects import condition_of
from covey.apiserver.auth.certificates import issue_certificates
from tests.e2e.pods.namespace import PodNamespace, core_object, mounts, pod, sh
from tests.slow.test_real_clients import run_pytest
from tests.support.command import covey
from tests.support.programs import ROOT, program
from tests.support.set_manifests import statefulset
from tests.support.waiting import until
from tests.support.webhooks import rule

SERVER = """
import http.server, json, ssl, threading

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {"path": self.path, "body": body, "user": self.headers.get("X-Remote-User")}
        seen["token"] = "Authorization" in self.headers
        things = {"name": "things", "kind": "Thing", "namespaced": False, "verbs": ["get"]}
        answer = {"apiVersion": "more.example.com/v1", "kind": "Thing", "metadata": {"name": "a"}, **seen}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer | {"resources": [things]}).encode())

    do_POST = do_GET

secure = http.server.ThreadingHTTPServer(("", 8443), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/key/pem")
secure.socket = tls.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever, daemon=True).start()
http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
"""
RAW_SPDY = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false", "KUBECTL_PORT_FORWARD_WEBSOCKETS": "false"}


@pytest.fixture(scope="module")
def ns():
    with Cluster(offline=True, fast_probes=True) as cluster:
        ports = [
            {"name": "http", "port": 80, "targetPort": 8080},
            {"name": "tls", "port": 443, "targetPort": 8443},
        ]
        server = sh(
            command=["python3", "-c", SERVER],
            readinessProbe={"tcpSocket": {"port": 8080}},
            volumeMounts=mounts(key="/key"),
        )
        (ns := PodNamespace(cluster)).start(
            core_object("Secret", "key", stringData={"pem": issue_certificates()[1]}),
            core_object("Service", "web", spec={"selector": {"app": "web"}, "ports": ports}),
            pod(server, labels={"app": "web"}, volumes=[{"name": "key", "secret": {"secretName": "key"}}]),
        )
        cluster.wait()
        yield ns


def over_spdy(ns, *arguments):
    command = [program("kubectl"), f"--kubeconfig={ns.cluster.kubeconfig}", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=os.environ | RAW_SPDY, **pipes)


def test_a_kopf_operator():
    report = run_pytest("examples/operator", cwd=ROOT, programs=("openssl",))
    assert "1 passed" in report, report


def test_exec_over_raw_spdy(ns):
    data = os.urandom(3 << 20)
    with over_spdy(ns, "exec", "-i", "p", "--", "sh", "-c", "cat; echo oops >&2; exit 3") as kubectl:
        out, err = kubectl.communicate(data)
    assert (kubectl.returncode, out == data, err.splitlines()[0]) == (3, True, b"oops")


def test_attach_over_raw_spdy(ns):
    ns.start(
        pod(sh("read word; echo got $word", stdin=True, stdinOnce=True), name="reader", restartPolicy="Never")
    )
    with over_spdy(ns, "attach", "-i", "reader") as kubectl:
        assert kubectl.communicate(b"it\n")[0] == b"got it\n"


def test_port_forward_over_raw_spdy(ns):
    with over_spdy(ns, "port-forward", "p", ":8080") as kubectl:
        try:
            address = kubectl.stdout.readline().split()[2].decode()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert json.load(direct.open(f"http://{address}/a"))["path"] == "/a"
        finally:
            kubectl.kill()


@pytest.mark.parametrize(
    "target", ["pods/p:8080", "services/web:http", "services/web:80", "services/https:web:tls"]
)
def test_the_proxy_subresource(ns, target):
    seen = json.loads(ns.kubectl("get", "--raw", f"/api/v1/namespaces/default/{target}/proxy/a%20b/c?d=e"))
    assert (seen["path"], seen["token"]) == ("/a%20b/c?d=e", False)


def test_an_api_service(ns):
    def availability():
        return (condition_of(ns.get("apiservice/v1.more.example.com"), "Available") or {}).get("reason")

    spec = {"group": "more.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"service": {"namespace": "default", "name": "web"}, "insecureSkipTLSVerify": True}
    api_service = core_object(
        "APIService", "v1.more.example.com", apiVersion="apiregistration.k8s.io/v1", spec=spec
    )
    ns.apply(api_service)
    until(lambda: availability() == "Passed")
    seen = json.loads(ns.kubectl("get", "things", "a", "-o=json"))
    assert (seen["path"], seen["user"], seen["token"]) == (
        "/apis/more.example.com/v1/things/a",
        "covey-admin",
        False,
    )
    published = until(
        lambda: ns.cluster.get("configmap/extension-apiserver-authentication", namespace="kube-system")
    )
    assert "BEGIN CERTIFICATE" in published["data"]["requestheader-client-ca-file"]
    spec["service"]["name"] = "missing"
    ns.apply(api_service)
    until(lambda: availability() == "MissingEndpoints")
    assert ns.cluster.list("pods")
    ns.delete("apiservice/v1.more.example.com")


def test_a_dead_webhook_is_named_by_why_and_no_webhooks_gets_past_it(tmp_path):
    webhook = {"name": "dead.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"]}
    webhook |= {
        "rules": [rule("*/*", group="*")],
        "clientConfig": {"service": {"namespace": "a", "name": "b"}},
    }
    only_pods = webhook | {"rules": [rule("pods", "CREATE")]}
    named = core_object(
        "ValidatingWebhookConfiguration", "dead", apiVersion="admissionregistration.k8s.io/v1"
    )
    members = statefulset(
        replicas=1, template={"metadata": {"labels": {"app": "web"}}, "spec": pod(sh())["spec"]}
    )
    with Cluster(tmp_path / "c", offline=True) as cluster:
        PodNamespace(cluster).start(pod(sh()))
        cluster.apply(named | {"webhooks": [only_pods]}, members)
        until(lambda: 'failed calling webhook "dead.example.com"' in cluster.why("statefulset/web"))
        cluster.apply(named | {"webhooks": [webhook]})
    with Cluster(tmp_path / "c") as cluster, pytest.raises(Cluster.Error, match="failed calling webhook"):
        cluster.delete("p")
    try:
        covey("up", "--wait", "--no-webhooks", "--dir", tmp_path / "c")
    finally:
        covey("down", "--dir", tmp_path / "c")
