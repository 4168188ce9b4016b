"""A fake cluster for tests that need a clock, a stale watch, or a server that admits bad specs."""

from covey.api.objects import name_of
from covey.controllers.common.sets.members import is_gated
from tests.controllers.common.sets.fake_cluster import ControllerProcess, FakeCluster

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


RESTARTED = {
    "containerStatuses": [{"name": "main", "restartCount": 1, "lastState": {"terminated": {"exitCode": 3}}}]
}


class Scenario(FakeCluster):
    def start(self, *controllers):
        self.process = ControllerProcess(self, controllers, check_write=lambda *_: None)

    def pods(self):
        self.process.run()
        return {name_of(pod): pod for pod in self.all("Pod")}

    def report(self, status, *names):
        for name in names or self.pods():
            self.patch(self.pods()[name], {"spec": {"nodeName": "node"}, "status": status})

    def gated(self):
        return [name for name, pod in self.pods().items() if is_gated(pod)]

    def stopping(self):
        return [name for name, pod in self.pods().items() if "deletionTimestamp" in pod["metadata"]]

    def warnings(self):
        self.process.run()
        return {e["reason"]: e["message"] for e in self.process.client.events if e["type"] == "Warning"}
