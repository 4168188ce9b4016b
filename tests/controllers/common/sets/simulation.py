"""The Hypothesis state machine shared by the sets' simulations, and a reference burst rule."""

import math

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from covey.api.objects import dig, format_time, is_terminating, labels_of, name_of, parse_time
from covey.api.well_known import BURST
from tests.controllers.common.sets.fake_cluster import ControllerProcess, FakeCluster

BURSTS = st.sampled_from([None, "1", "2", "40%", "majority", "all"])
VERSIONS = st.sampled_from("123")
RETENTION = st.fixed_dictionaries(
    dict.fromkeys(("whenScaled", "whenDeleted"), st.sampled_from(["Retain", "Delete"]))
)
PICK = st.integers(0, 59)


def count(value, total, rounding):
    return rounding(int(value[:-1]) * total / 100) if str(value).endswith("%") else int(value)


def burst_allows(obj, default, lower):
    """`lower` has an (available, can run) pair for each lower ordinal that counts."""
    burst, replicas = dig(obj, "metadata", "annotations", BURST, default=default), obj["spec"]["replicas"]
    width = {"all": replicas, "majority": replicas // 2 + 1}.get(burst) or count(burst, replicas, math.ceil)
    return sum(not available and (runs or burst != "majority") for available, runs in lower) < width


def is_available(pod, now, min_ready_seconds=0):
    if pod is None or is_terminating(pod):
        return False
    ready = dig(pod, "status", "conditions", default=[{"status": "False"}])[0]
    return ready["status"] == "True" and parse_time(ready["lastTransitionTime"]) + min_ready_seconds <= now


def can_run(pod):
    states = [status["state"] for status in dig(pod, "status", "containerStatuses", default=())]
    return dig(pod, "status", "phase") != "Failed" and not any("waiting" in state for state in states)


def version_of(pod_or_template):
    return labels_of(pod_or_template)["version"]


class Simulation(RuleBasedStateMachine):
    """Subclasses check each write against the objects that the controllers had observed.

    While no watch lags, those are the cluster's current objects.
    """

    kind = controllers = None

    def __init__(self):
        super().__init__()
        self.cluster = FakeCluster()
        self.lagging = set()
        self.process = ControllerProcess(self.cluster, self.controllers, self.check_write)
        self.failed = False

    def check_write(self, verb, obj):
        raise NotImplementedError

    def check_at_rest(self):
        """What holds whenever the controllers are alive, informed and idle."""

    def check_converged(self):
        raise NotImplementedError

    def before_disruption(self, pod):
        """Called before a pod fails or is deleted by someone else."""

    @property
    def observed(self):
        return self.process.client.observed

    @property
    def set(self):
        return self.cluster.all(self.kind)[0]

    def change(self, **spec):
        self.cluster.patch(self.set, {"spec": spec})

    def pick(self, index):
        pods = self.cluster.all("Pod")
        return [pods[index % len(pods)]] if pods else []

    def report(self, pod, *, ready=False, crash=False, phase="Running"):
        if pod["spec"].get("schedulingGates") or dig(pod, "status", "phase") == "Failed":
            return
        if ready and is_available(pod, math.inf):
            return
        restarts = dig(pod, "status", "containerStatuses", default=[{"restartCount": 0}])[0]["restartCount"]
        state = {"waiting": {"reason": "CrashLoopBackOff"}} if crash else {"running": {}}
        status = {
            "phase": phase,
            "conditions": [
                {"type": "Ready", "status": str(ready), "lastTransitionTime": format_time(self.cluster.now)}
            ],
            "containerStatuses": [{"name": "main", "restartCount": restarts + crash, "state": state}],
        }
        self.cluster.patch(pod, {"spec": {"nodeName": "node"}, "status": status})

    def advance(self, pod):
        if is_terminating(pod):
            self.cluster.remove(pod)
        else:
            self.report(pod, ready=True)

    @rule(replicas=st.integers(0, 5))
    def scale(self, replicas):
        self.change(replicas=replicas)

    @rule(burst=BURSTS)
    def change_burst(self, burst):
        self.cluster.patch(self.set, {"metadata": {"annotations": {BURST: burst}}})

    @rule(index=PICK)
    def one_pod_advances(self, index):
        for pod in self.pick(index):
            self.advance(pod)

    @rule(rounds=st.integers(1, 4))
    def everything_advances(self, rounds):
        for _ in range(rounds):
            for pod in self.cluster.all("Pod"):
                self.advance(pod)
            self.cluster.collect_garbage()
            self.time_passes(2)
            self.controllers_react()

    @rule(index=PICK, how=st.sampled_from(["unready", "crash", "fail", "delete", "force"]))
    def a_pod_suffers(self, index, how):
        for pod in self.pick(index):
            if how in ("delete", "force"):
                self.before_disruption(pod)
                (self.cluster.delete if how == "delete" else self.cluster.remove)(pod)
            else:
                if how != "unready":
                    self.before_disruption(pod)
                self.report(pod, crash=how == "crash", phase="Failed" if how == "fail" else "Running")

    @rule(seconds=st.integers(1, 4))
    def time_passes(self, seconds):
        self.cluster.now += seconds + 0.01

    @rule(
        kinds=st.sets(
            st.sampled_from(["Pod", "Service", "ControllerRevision", "PersistentVolumeClaim", "set"]),
            max_size=2,
        )
    )
    def watches_lag(self, kinds):
        self.lagging = {self.kind if kind == "set" else kind for kind in kinds}

    @rule(writes=st.integers(0, 6))
    def controllers_die_after(self, writes):
        self.process.client.writes_left = min(writes, self.process.client.writes_left)

    @rule()
    def controllers_restart(self):
        self.process.kill()
        self.process = ControllerProcess(self.cluster, self.controllers, self.check_write)

    @invariant()
    def controllers_react(self):
        self.failed = True
        self.process.run(self.lagging)
        if self.process.client.writes_left < 0:
            self.controllers_restart()
            self.process.run(self.lagging)
        if not self.lagging:
            self.check_at_rest()
        self.failed = False

    def teardown(self):
        try:
            if not self.failed and self.cluster.objects:
                self._converge()
        finally:
            self.process.kill()

    def _converge(self):
        """Without a restart, which would make up for a missed wake-up."""
        self.lagging, self.process.client.writes_left = set(), math.inf
        for _ in range(60):
            writes = len(self.cluster.log)
            self.everything_advances(2)
            if len(self.cluster.log) == writes:
                break
        self.check_converged()
        self.controllers_restart()
        self.process.client.writes_left = 0
        self.process.run()
        assert self.process.client.writes_left == 0, "a fresh pass over a converged set wrote something"

    def names(self, kind):
        return {name_of(obj) for obj in self.cluster.all(kind)}
