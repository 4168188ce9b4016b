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

    def settle(self):
        """Lets pods stop and garbage be collected, until nothing changes."""
        for _ in range(50):
            writes = len(self.log)
            for name in self.stopping():
                self.remove(self.objects["Pod", name])
            self.collect_garbage()
            self.now += 1  # ends the back-off after a stale read
            if len(self.log) == writes:
                return
        raise AssertionError("the cluster never settles")

    def make_ready(self, pods):
        for pod in pods:
            self.patch(pod, {"spec": {"nodeName": "node"}, "status": READY})
        self.settle()

    def make_all_ready(self):
        """Goes on until no new pod appears."""
        for _ in range(50):
            self.settle()
            if not (unready := [pod for pod in self.all("Pod") if pod.get("status") != READY]):
                return
            self.make_ready(unready)
        raise AssertionError("pods keep coming")

    def gated(self):
        return [name for name, pod in self.pods().items() if is_gated(pod)]

    def stopping(self):
        return [name for name, pod in self.pods().items() if "deletionTimestamp" in pod["metadata"]]

    def warnings(self):
        self.process.run()
        return {e["reason"]: e["message"] for e in self.process.client.events if e["type"] == "Warning"}
