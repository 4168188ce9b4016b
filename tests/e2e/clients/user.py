"""Runs client programs as a user would, with a kubeconfig and a namespace of the test's own."""

import json
import os
import pty
import select
import subprocess
import termios
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tests.support.programs import program

_numbers = count()


@dataclass
class User:
    kubeconfig: Path
    home: Path
    namespace: str

    @classmethod
    def in_new_namespace(cls, cluster, home):
        namespace = f"user-{next(_numbers)}"
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        return cls(cluster.kubeconfig, home, namespace)

    @property
    def env(self):
        places = {"PATH": os.environ["PATH"], "HOME": str(self.home), "KUBECONFIG": str(self.kubeconfig)}
        return places | {"TERM": "xterm"}

    def command(self, name, *args):
        """Arguments for Popen."""
        return {"args": [program(name), "-n", self.namespace, *map(str, args)], "env": self.env}

    def run(self, name, *args, input=None, check=True):
        text = json.dumps(input) if isinstance(input, dict) else input or ""
        done = subprocess.run(
            **self.command(name, *args), input=text, capture_output=True, text=True, timeout=90
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def kubectl(self, line, *more, input=None):
        """Standard output. `line` is split at spaces; `more` is not."""
        return self.run("kubectl", *line.split(), *more, input=input).stdout

    def fails(self, line, *more, input=None):
        done = self.run("kubectl", *line.split(), *more, input=input, check=False)
        assert done.returncode != 0, done.stdout
        return done

    def get(self, what):
        return json.loads(self.kubectl(f"get {what} -o json --show-managed-fields"))

    @contextmanager
    def start(self, name, *args, **popen):
        with subprocess.Popen(**self.command(name, *args) | {"stdout": subprocess.PIPE} | popen) as process:
            try:
                yield process
            finally:
                process.kill()


@contextmanager
def terminal(rows, columns):
    """The user's end of a terminal, and the Popen arguments that put a program on the other."""
    screen, line = pty.openpty()
    termios.tcsetwinsize(line, (rows, columns))
    try:
        yield screen, {"stdin": line, "stdout": line, "stderr": line, "preexec_fn": lambda: os.login_tty(0)}
    finally:
        os.close(screen)
        os.close(line)


def read_until(source, wanted, timeout=30):
    """What a pipe or terminal gives, up to and perhaps past `wanted`."""
    descriptor = source if isinstance(source, int) else source.fileno()
    seen, deadline = b"", time.monotonic() + timeout
    while wanted.encode() not in seen:
        readable, _, _ = select.select([descriptor], [], [], max(deadline - time.monotonic(), 0))
        chunk = os.read(descriptor, 65536) if readable and time.monotonic() < deadline else b""
        assert chunk, f"no {wanted!r} in {seen[-2000:]!r}"
        seen += chunk
    return seen.decode(errors="replace")


def stateful_set(name="web", replicas=2, **container):
    pod = {"containers": [{"name": "main", "image": "example.test/web:1", **container}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "serviceName": name,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    }
