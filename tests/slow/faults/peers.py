"""Programs that let a test hold connections open between pods."""

import ast
import subprocess

from tests.support.command import COVEY

ECHO = """
import socket, socketserver, threading
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
def echo_datagrams():
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("", 8080))
    while True:
        udp.sendto(*udp.recvfrom(99))
threading.Thread(target=echo_datagrams, daemon=True).start()
socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("", 8080), Echo).serve_forever()
"""
PROMPT = """
import socket, sys, threading, time

def connect(host, port=8080, timeout=10):
    return socket.create_connection((host, port), timeout)

def outcome(function, *arguments):
    try:
        return function(*arguments)
    except OSError as error:
        return type(error).__name__

def hear(connection, seconds):
    connection.settimeout(seconds)
    return outcome(connection.recv, 99)

def timed(function, *arguments):
    start = time.monotonic()
    function(*arguments)
    return time.monotonic() - start

def echo(connection, size=1):
    threading.Thread(target=connection.sendall, args=[bytes(size)]).start()
    assert connection.makefile("rb").read(size) == bytes(size)

def round_trip(connection):
    return min(timed(echo, connection) for _ in range(3))

def echoed_datagrams(host, many):
    udp, heard = socket.socket(type=socket.SOCK_DGRAM), []
    udp.connect((host, 8080))
    for number in range(many):
        udp.send(b"%d" % number)
    while isinstance(answer := hear(udp, 1), bytes):
        heard.append(int(answer))
    return heard

for line in sys.stdin:
    result = eval(line)
    print(repr(result if isinstance(result, str | bytes | float | list) else None), flush=True)
"""


class Shell:
    """Evaluates expressions in a pod, among the functions of PROMPT."""

    def __init__(self, cluster, pod):
        command = COVEY, "exec", "--stdin", "--dir", cluster.dir, pod, "--", "python3", "-c", PROMPT
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, expression):
        print(expression, file=self._process.stdin, flush=True)
        return ast.literal_eval(self._process.stdout.readline())

    def close(self):
        self._process.kill()
        self._process.communicate()
