"""Runs in each pod. Port 8000 answers with the pod's name and the caller's address, by TCP and UDP.
Port 8001 is open while the pod is ready. Port 8002 evaluates an expression for the test."""

import json
import os
import signal
import socket
import threading
import time

held = {}


def ask(host, port=80):
    try:
        with socket.create_connection((host, port), timeout=5) as connection:
            return say(connection)
    except ConnectionRefusedError:
        return "refused -"


def say(connection):
    try:
        connection.send(b"\n")
        return connection.recv(100).decode()
    except ConnectionRefusedError:
        return "refused -"


def hold(host, kind=socket.SOCK_STREAM):
    held["socket"] = socket.socket(type=kind)
    held["socket"].settimeout(5)
    held["socket"].connect((host, 80))


def addresses(name):
    try:
        return sorted({info[4][0] for info in socket.getaddrinfo(name, 80, type=socket.SOCK_STREAM)})
    except socket.gaierror:
        return []


def keep_asking(name):
    def loop():
        while not addresses(name):
            held["failures"] = held.get("failures", 0) + 1
            time.sleep(0.005)

    in_background(loop)


def set_ready(ready):
    if ready:
        held["ready"] = socket.create_server(("", 8001), backlog=4096)
    else:
        held.pop("ready").close()


def in_background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


def accept(server, handle):
    while True:
        in_background(handle, *server.accept())


def answer(connection, peer):
    with connection:
        while connection.recv(100):
            connection.send(f"{socket.gethostname()} {peer[0]}".encode())


def answer_datagrams(udp):
    while True:
        peer = udp.recvfrom(100)[1]
        udp.sendto(f"{socket.gethostname()} {peer[0]}".encode(), peer)


def evaluate(connection, _):
    with connection:
        try:
            result = {"value": eval(connection.makefile().readline())}
        except Exception as error:
            result = {"error": repr(error)}
        connection.sendall(json.dumps(result).encode())


if __name__ == "__main__":
    own_addresses_at_start = addresses(os.environ.get("OWN_NAME", "localhost"))
    if os.environ.get("LINGER"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("", 8000))
    in_background(answer_datagrams, datagrams)
    in_background(accept, socket.create_server(("", 8000)), answer)
    expressions = socket.create_server(("127.0.0.1", 8002))
    set_ready(True)
    accept(expressions, evaluate)
