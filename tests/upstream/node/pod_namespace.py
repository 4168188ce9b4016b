"""A namespace with real pods, on either kind of cluster."""

import asyncio
import json
from contextlib import asynccontextmanager

from covey.api.errors import ApiError
from covey.api.objects import Key, has_condition, is_terminating, name_of, uid_of
from covey.api.resources import NAMESPACES, PODS, SERVICE_ACCOUNTS
from covey.api.selectors import Scope
from covey.client.http import HttpClient
from covey.client.kubeconfig import load_kubeconfig
from covey.ops.pod_exec import relay_streams
from covey.reconcile.context import Context
from tests.support.api import ApiServer
from tests.support.command import covey
from tests.support.waiting import eventually, running

TIMEOUT_SECONDS = 90  # a kubelet on a busy machine
_SERVE = """
trap 'exit 0' TERM
mkdir -p /tmp/www/cgi-bin && cd /tmp/www && hostname > index.html
printf '#!/bin/sh\\necho; echo $REMOTE_ADDR\\n' > cgi-bin/client && chmod +x cgi-bin/client
httpd -f -p 0.0.0.0:8000 & wait
"""


def template(labels, *, held=False, **container):
    """A pod that answers HTTP with its name. If `held`, it is ready only while `set_ready` says so."""
    main = {"name": "main", "image": "busybox", "imagePullPolicy": "Never", "command": ["sh", "-c", _SERVE]}
    if held:
        probe = {"httpGet": {"path": "/ready", "port": 8000}, "periodSeconds": 1, "timeoutSeconds": 30}
        main["readinessProbe"] = {**probe, "failureThreshold": 1}
    return {"metadata": {"labels": labels}, "spec": {"containers": [main | container]}}


def pod(name, labels):
    made = template(labels)
    return {"apiVersion": "v1", "kind": "Pod", **made, "metadata": {"name": name, "labels": labels}}


def service(name, annotations=(), **spec):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "annotations": dict(annotations)},
        "spec": {"selector": {"app": "web"}, "ports": [{"name": "http", "port": 8000}], **spec},
    }


async def eventually_equals(observe, expected):
    async def check():
        found = observe()
        found = await found if asyncio.iscoroutine(found) else found
        if found != expected:
            await asyncio.sleep(0.1)  # polling is expensive, and the cluster needs the CPU
        assert found == expected, f"found {found!r}, not {expected!r}"
        return True

    await eventually(check, TIMEOUT_SECONDS)


class PodNamespace:
    def __init__(self, context, kubeconfig, namespace):
        self.client = context.client
        self.served = ApiServer(context.client, "", kubeconfig)
        self.namespace = namespace
        #: "web-0 created", then "ready", "unready", "stopping" and "gone", as the API reported them.
        self.events = []
        self._pods = context.informers.of(PODS, Scope(namespace))
        self._pods.on_change(self._on_pod)

    def key(self, name):
        return Key(self.namespace, name)

    def pods(self):
        return {name_of(pod): pod for pod in self._pods.all()}

    def ready(self):
        return {name for name, pod in self.pods().items() if _state(pod) == "ready"}

    def addresses(self):
        return {name: pod["status"]["podIP"] for name, pod in self.pods().items() if "podIP" in pod["status"]}

    async def uids(self, resource):
        listed = await self.client.list(resource, Scope(self.namespace))
        return {name_of(obj): uid_of(obj) for obj in listed.items}

    async def names(self, resource):
        return set(await self.uids(resource))

    async def kubectl(self, *args, input=None):
        return (await self.served.kubectl("-n", self.namespace, *args, input=input)).stdout

    async def apply(self, *objects, export=False):
        for obj in objects:
            obj["metadata"].pop("namespace", None)
        text = "\n---\n".join(map(json.dumps, objects))
        if export:
            text = (await asyncio.to_thread(covey, "export", "-f", "-", input=text)).stdout
        await self.kubectl("apply", "-f", "-", input=text)

    async def sh(self, pod, script):
        """What it printed. A pod that cannot be entered yet fails as an assertion, for `eventually`."""
        output = bytearray()
        try:
            session = await self.client.exec(self.key(pod), "main", ["sh", "-c", script], stdin=False)
            await relay_streams(session, None, lambda _, data: output.extend(data))
        except ApiError as error:
            await asyncio.sleep(0.1)
            raise AssertionError(f"{pod}: {error}") from error
        return output.decode()

    async def set_ready(self, pod, ready=True):
        change = "touch" if ready else "rm -f"
        await eventually_equals(lambda: self.sh(pod, f"{change} /tmp/www/ready && echo done"), "done\n")

    async def look_up(self, client, *questions):
        """Each (type, name)'s sorted answers, with pods' names in place of their addresses."""
        script = "".join(f"nslookup -type={kind} {name}; echo @;" for kind, name in questions)
        reports = (await self.sh(client, script)).split("@\n")[:-1]
        named = {address: f"<{name}>" for name, address in self.addresses().items()}
        return [sorted(named.get(found, found) for found in self._answers(report)) for report in reports]

    def _answers(self, report):
        for line in report.replace(f".{self.namespace}.svc.cluster.local", "").splitlines():
            if line.startswith("Address: "):  # the server's own has a tab
                yield line.removeprefix("Address: ")
            elif " = " in line:
                yield line.partition(" = ")[2]
            elif line.startswith("** "):
                yield line.rpartition(": ")[2]

    def full_name(self, name):
        return f"{name}.{self.namespace}.svc.cluster.local"

    def _on_pod(self, old, new):
        if old is None:
            self.events.append(f"{name_of(new)} created")
        before, after = _state(old) if old else "unready", _state(new) if new else "gone"
        if before != after:
            self.events.append(f"{name_of(new or old)} {after}")


def _state(pod):
    return "stopping" if is_terminating(pod) else "ready" if has_condition(pod, "Ready") else "unready"


@asynccontextmanager
async def open_pod_namespace(kubeconfig):
    async with HttpClient(load_kubeconfig(kubeconfig)) as client:
        namespace = name_of(await client.create(NAMESPACES, {"metadata": {"generateName": "test-"}}))
        await eventually(lambda: client.get(SERVICE_ACCOUNTS, Key(namespace, "default")))
        context = Context(client)
        site = PodNamespace(context, kubeconfig, namespace)
        try:
            async with running(context):
                yield site
        finally:
            print(*site.events, sep="\n")
            await client.delete(NAMESPACES, Key("", namespace))
