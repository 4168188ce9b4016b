"""Logs, exec, attach, cp and port forwarding, from real clients to real pods."""

import json
import random
import re
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import set_blocking, write
from select import select

import pytest
from kubernetes import client, config, stream

from covey import Cluster
from tests.e2e.clients.test_helm import CHART
from tests.e2e.clients.user import User, read_until, terminal
from tests.support.waiting import until

ECHO_SERVER = """
import socketserver

class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye")

socketserver.ThreadingTCPServer.request_queue_size = 64
server = socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Echo)
server.handle_error = lambda *_: None  # A reset must not reach the log.
print("one\\ntwo\\nlistening", flush=True)
server.serve_forever()
"""
TALKER = "mkfifo /tmp/say; echo waiting; while :; do cat /tmp/say; done"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(offline=True) as running:
        yield running


@pytest.fixture(scope="module")
def user(cluster, tmp_path_factory):
    user = User.in_new_namespace(cluster, tmp_path_factory.mktemp("home"))
    containers = [
        {"name": "echo", "image": "host", "command": ["python3", "-c", ECHO_SERVER]},
        {"name": "talker", "image": "host", "command": ["sh", "-c", TALKER]},
    ]
    spec = {"containers": containers, "terminationGracePeriodSeconds": 0}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}
    cluster.apply(pod, namespace=user.namespace)
    cluster.wait("pod/p", namespace=user.namespace)
    until(lambda: "listening" in cluster.logs("p", container="echo", namespace=user.namespace))
    return user


@pytest.fixture
def core(user):
    with config.new_client_from_config(str(user.kubeconfig)) as api:
        yield client.CoreV1Api(api)


def test_logs(user):
    assert user.kubectl("logs p --since=1h") == "one\ntwo\nlistening\n"
    assert user.kubectl("logs p --tail=2 --limit-bytes=6") == "two\nli"
    assert re.fullmatch(r"\d{4}-\S+Z listening\n", user.kubectl("logs p --tail=1 --timestamps"))
    assert user.kubectl("logs p --since-time=2999-01-01T00:00:00Z") == ""
    assert 'previous terminated container "echo"' in user.fails("logs p --previous").stderr


def test_logs_follow(user):
    with user.start("kubectl", "logs", "p", "-c", "talker", "-f") as follower:
        read_until(follower.stdout, "waiting\n")
        user.kubectl("exec p -c talker -- sh -c", "echo later > /tmp/say")
        assert read_until(follower.stdout, "later\n") == "later\n"


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("log", "a container name must be specified for pod p, choose one of: [echo talker]"),
        ("log?container=x", "container x is not valid for pod p"),
        ("log?container=echo&tailLines=x", "tailLines must be an integer"),
        ("log?container=echo&limitBytes=0", "limitBytes: Invalid value: 0"),
        ("log?container=echo&sinceTime=noon", "sinceTime must be a time"),
        ("exec?container=echo&stdout=1", "you must specify a command"),
        ("exec?container=echo&stdout=1&command=true", "Upgrade request required"),
        ("portforward?ports=80", "Upgrade request required"),
    ],
)
def test_a_bad_request_names_its_cause(user, query, cause):
    assert cause in user.fails(f"get --raw /api/v1/namespaces/{user.namespace}/pods/p/{query}").stderr


def test_exec_carries_input_output_and_the_exit_code(user):
    done = user.fails("exec -i p -c echo -- sh -c", "wc -c; echo oops >&2; exit 3", input="x" * 3_000_000)
    assert (done.returncode, done.stdout) == (3, "3000000\n")
    assert done.stderr == "oops\ncommand terminated with exit code 3\n"


def test_exec_of_a_command_that_ignores_its_input(user):
    assert user.kubectl("exec -i p -- echo done", input="x" * 3_000_000) == "done\n"


def test_exec_ends_when_its_client_dies_with_input_backed_up(user):
    command = ("exec", "-i", "p", "--", "sh", "-c", "echo $$; exec sleep 600")
    with user.start("kubectl", *command, stdin=subprocess.PIPE) as kubectl:
        pid = read_until(kubectl.stdout, "\n").strip()
        set_blocking(kubectl.stdin.fileno(), False)
        for _ in range(10_000):
            if not select([], [kubectl.stdin], [], 0.3)[1]:
                break
            write(kubectl.stdin.fileno(), bytes(65536))
    until(lambda: user.kubectl("exec p -- sh -c", f"test -e /proc/{pid} || echo gone"))


def test_exec_names_a_missing_command(user):
    assert "no-such-program" in user.fails("exec p -- no-such-program").stderr


def test_exec_on_a_terminal_follows_its_size(user):
    script = 'while [ "$(stty size)" != "$1" ]; do sleep 0.02; done; echo "at $1"'
    session = f"size() {{ {script}; }}; size '30 100'; size '40 120'; read word; echo got-$word; exit 4"
    with (
        terminal(30, 100) as (screen, attached),
        user.start("kubectl", "exec", "-it", "p", "--", "sh", "-c", session, **attached) as kubectl,
    ):
        read_until(screen, "at 30 100")
        termios.tcsetwinsize(screen, (40, 120))
        read_until(screen, "at 40 120")
        write(screen, b"typed\r")
        read_until(screen, "got-typed")
        assert kubectl.wait(30) == 4


def test_run_pipes_through_the_pods_own_command(user):
    text, script = "line\n" * 600_000, "cat; echo oops >&2; exit 3"
    done = user.fails("run pipe -i --rm -q --restart=Never --image=host -- sh -c", script, input=text)
    assert (done.returncode, done.stdout == text, "oops\n" in done.stderr) == (3, True, True)


def test_run_gives_a_shell_on_a_terminal(user):
    command = ("run", "shell", "-it", "--rm", "--restart=Never", "--image=host", "--", "sh")
    with terminal(30, 100) as (screen, attached), user.start("kubectl", *command, **attached) as kubectl:
        read_until(screen, "pressing enter")
        write(screen, b'until [ "$(stty size)" = "30 100" ]; do sleep 0.02; done; ')
        write(screen, b"""sh -c 'echo "$TERM-$(tty)" >/dev/tty; exec sleep 600'\r""")
        read_until(screen, "xterm-/dev/pts/0\r\n")
        until(lambda: "xterm-/dev/pts/0\n" in user.kubectl("logs shell"))
        write(screen, b"\x03")  # Ctrl-C ends the sleep, and spares the shell
        read_until(screen, "^C")
        write(screen, b"exit 4\r")
        assert kubectl.wait(30) == 4


def test_a_container_outlives_those_who_attach(user):
    def hears(attached):
        user.kubectl("exec p -c talker -- sh -c", "echo heard > /tmp/say")
        return select([attached.stdout], [], [], 0)[0]

    for _ in range(2):
        with user.start("kubectl", "attach", "p", "-qc", "talker") as attached:
            until(lambda: hears(attached))
            assert read_until(attached.stdout, "\n").startswith("heard\n")
    assert [status["restartCount"] for status in user.get("pod p")["status"]["containerStatuses"]] == [0, 0]


def test_cp_both_ways(user, tmp_path):
    content = random.Random(0).randbytes(2_000_000)
    (tmp_path / "sent/inner").mkdir(parents=True)
    (tmp_path / "sent/inner/file").write_bytes(content)
    user.kubectl("cp", tmp_path / "sent", "p:/tmp/copy")
    user.kubectl("cp p:/tmp/copy", tmp_path / "back")
    assert (tmp_path / "back/inner/file").read_bytes() == content


@contextmanager
def forwarding(user, port):
    arguments = ("port-forward", "--address=127.0.0.1", "p", f":{port}")
    with user.start("kubectl", *arguments, stderr=subprocess.PIPE) as kubectl:
        local = re.search(r"127.0.0.1:(\d+)", read_until(kubectl.stdout, f"-> {port}"))
        yield kubectl, ("127.0.0.1", int(local[1]))


def echoed(address, data):
    with socket.create_connection(address, timeout=30) as connection, ThreadPoolExecutor(1) as pool:
        received = pool.submit(lambda: b"".join(iter(lambda: connection.recv(65536), b"")))
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return received.result()


def test_port_forward_keeps_connections_apart(user):
    payloads = [random.Random(seed).randbytes(5_000_000 if seed == 0 else 50_000) for seed in range(20)]
    with forwarding(user, 7000) as (_, address), ThreadPoolExecutor(len(payloads)) as pool:
        answers = pool.map(lambda data: echoed(address, data) == data + b"bye", payloads)
        assert all(answers)


def test_port_forward_lets_go_of_the_pod_when_its_client_dies_backed_up(user):
    with forwarding(user, 7000) as (_, address), socket.create_connection(address, timeout=0.3) as connection:
        with pytest.raises(TimeoutError):  # We never read the echo, so every buffer fills.
            connection.sendall(bytes(100_000_000))
        assert established(user) > 0
    until(lambda: established(user) == 0)


def established(user):
    return sum(line.split()[3] == "01" for line in user.kubectl("exec p -- cat /proc/net/tcp").splitlines())


def test_port_forward_reports_a_closed_port(user):
    with forwarding(user, 7001) as (kubectl, address), socket.create_connection(address):
        assert "refused" in read_until(kubectl.stderr, "lost connection").lower()


@pytest.mark.parametrize("protocol", ["v4.channel.k8s.io", "v5.channel.k8s.io"])
def test_python_exec(user, core, protocol):
    core.api_client.set_default_header("sec-websocket-protocol", protocol)
    options = {"stdin": True, "stdout": True, "stderr": True, "_preload_content": False}
    command = ["sh", "-c", "read word; echo $word; echo err >&2; exit 5"]
    session = stream.stream(
        core.connect_get_namespaced_pod_exec,
        "p",
        user.namespace,
        container="echo",
        command=command,
        **options,
    )
    assert session.sock.getheaders()["sec-websocket-protocol"] == protocol
    session.write_stdin("héllo\n")
    session.run_forever(timeout=30)
    assert (session.read_stdout(), session.read_stderr(), session.returncode) == ("héllo\n", "err\n", 5)


def test_python_logs_and_port_forward(user, core):
    assert core.read_namespaced_pod_log("p", user.namespace, container="echo", tail_lines=1) == "listening\n"
    forward = stream.portforward(
        core.connect_get_namespaced_pod_portforward, "p", user.namespace, ports="7001,7000"
    )
    try:
        connection = forward.socket(7000)
        connection.settimeout(30)
        connection.sendall(b"ping")
        assert connection.recv(4) == b"ping"
        assert "refused" in until(lambda: forward.error(7001)).lower()
    finally:
        forward.close()


def test_helm_waits_for_a_hooks_job(cluster, user):
    owner = User.in_new_namespace(cluster, user.home)
    owner.run("helm", "install", "r", CHART, "--set=replicas=0,migration=0", "--timeout=60s")
    assert owner.kubectl("logs job/migrate") == "migrated\n"
    failed = owner.run(
        "helm", "upgrade", "r", CHART, "--set=replicas=0,migration=1", "--timeout=60s", check=False
    )
    assert "post-upgrade hooks failed" in failed.stderr
    history = json.loads(owner.run("helm", "history", "r", "-o", "json").stdout)
    assert [entry["status"] for entry in history] == ["deployed", "failed"]
