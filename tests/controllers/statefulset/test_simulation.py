"""Random histories of a StatefulSet, with burst by creation and by scheduling gates."""

import math
import os

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from covey.api.objects import dig, is_terminating, name_of
from covey.api.well_known import BURST
from covey.controllers.statefulset.burst_gate_controller import BurstGateController
from covey.controllers.statefulset.controller import StatefulSetController
from tests.controllers.common.sets.simulation import (
    BURSTS,
    RETENTION,
    VERSIONS,
    Simulation,
    burst_allows,
    can_run,
    count,
    is_available,
    version_of,
)
from tests.controllers.statefulset.burstless_controller import burstless_statefulset_controller
from tests.support.set_manifests import CLAIM, statefulset, template


class StatefulSets(Simulation):
    kind = "StatefulSet"
    controllers = (StatefulSetController,)
    policies = ("OrderedReady", "Parallel")
    start_verb = "create"
    gates = ()

    @initialize(
        data=st.data(), replicas=st.integers(1, 5), burst=BURSTS, claims=st.booleans(), warm=st.booleans()
    )
    def create(self, data, replicas, burst, claims, warm):
        spec = {
            "template": template(schedulingGates=list(self.gates)),
            "podManagementPolicy": data.draw(st.sampled_from(self.policies)),
            "minReadySeconds": data.draw(st.sampled_from([0, 0, 3])),
            "volumeClaimTemplates": [CLAIM] * claims,
            "persistentVolumeClaimRetentionPolicy": data.draw(RETENTION),
            "revisionHistoryLimit": 1,
        }
        self.cluster.create(statefulset(replicas=replicas, burst=burst, **spec))
        self.everything_advances(8 * warm)

    @rule(version=VERSIONS)
    def change_template(self, version):
        self.change(template=template(version, schedulingGates=list(self.gates)))

    @rule(partition=st.sampled_from([0, 0, 1, 3]), limit=st.sampled_from([None, 1, 2, "50%"]))
    def change_rollout(self, partition, limit):
        self.change(updateStrategy={"rollingUpdate": {"partition": partition, "maxUnavailable": limit}})

    @rule(start=st.sampled_from([0, 0, 2]))
    def move_ordinals(self, start):
        self.change(ordinals={"start": start})

    def check_write(self, verb, pod):
        assert verb != "force"
        if pod["kind"] != "Pod" or is_terminating(pod):
            return
        view, ordinal = View(self.observed, self.cluster.now), int(name_of(pod).rpartition("-")[2])
        if verb == "create":
            assert ordinal in view.wanted
            assert ordinal not in view.updatable or not view.is_outdated(pod)
            assert (
                not view.spec["volumeClaimTemplates"]
                or ("PersistentVolumeClaim", f"data-web-{ordinal}") in self.observed
            )
        if verb == self.start_verb and ordinal in view.wanted:
            assert self.may_start(view, ordinal)
        if (
            verb == "delete"
            and ordinal in view.wanted
            and dig(view.pod(ordinal), "status", "phase") != "Failed"
        ):
            view.check_replacement(ordinal)

    def may_start(self, view, ordinal):
        return view.may_start(ordinal, lambda i: i in view.updatable and view.is_outdated(view.pod(i)))

    def check_at_rest(self):
        view = View(self.cluster.objects, self.cluster.now)
        for ordinal in view.wanted:
            claim = self.cluster.objects.get(("PersistentVolumeClaim", f"data-web-{ordinal}"))
            owners = [owner["kind"] for owner in dig(claim, "metadata", "ownerReferences", default=())]
            if view.pod(ordinal):
                assert "Pod" not in owners, "a wanted pod would take its claim with it"
            elif "Pod" not in owners:
                assert not self.may_start(view, ordinal) or self.gates, f"pod {ordinal} is overdue"

    def check_converged(self):
        view = View(self.cluster.objects, self.cluster.now)
        assert self.names("Pod") == {f"web-{ordinal}" for ordinal in view.wanted}
        assert all(map(view.is_available, view.wanted))
        assert not any(view.is_outdated(view.pod(ordinal)) for ordinal in view.updatable)
        assert self.set["status"]["availableReplicas"] == self.set["status"]["replicas"] == len(view.wanted)
        assert self.set["status"]["observedGeneration"] == self.set["metadata"]["generation"]


class GatedStatefulSets(StatefulSets):
    controllers = (burstless_statefulset_controller, BurstGateController)
    policies = ("Parallel",)
    start_verb = "lift"
    gates = ({"name": BURST},)

    def may_start(self, view, ordinal):
        """The gates know the latest revision only from the set's status."""

        def is_updated(pod):
            revision = dig(pod, "metadata", "labels", "controller-revision-hash")
            return pod is None or revision == dig(view.set, "status", "updateRevision")

        is_new = is_updated(view.pod(ordinal))
        return view.may_start(
            ordinal, lambda i: is_new and i in view.updatable and not is_updated(view.pod(i))
        )


class View:
    def __init__(self, objects, now):
        self.objects, self.now = objects, now
        self.set = objects["StatefulSet", "web"]
        self.spec = self.set["spec"]
        self.parallel = self.spec["podManagementPolicy"] == "Parallel"
        self.rollout = dig(self.spec, "updateStrategy", "rollingUpdate", default={})
        start = dig(self.spec, "ordinals", "start", default=0)
        self.wanted = range(start, start + self.spec["replicas"])
        self.updatable = self.wanted[self.rollout.get("partition", 0) :]

    def pod(self, ordinal):
        return self.objects.get(("Pod", f"web-{ordinal}"))

    def is_available(self, ordinal):
        return is_available(self.pod(ordinal), self.now, self.spec["minReadySeconds"])

    def is_outdated(self, pod):
        return pod is not None and version_of(pod) != version_of(self.spec["template"])

    def may_start(self, ordinal, awaits_replacement):
        lower = [i for i in self.wanted if i < ordinal and not (self.parallel and awaits_replacement(i))]
        states = [(self.is_available(i), can_run(self.pod(i))) for i in lower]
        return burst_allows(self.set, "all" if self.parallel else "1", states)

    def check_replacement(self, ordinal):
        assert ordinal in self.updatable
        assert self.is_outdated(self.pod(ordinal))
        down = [i for i in self.wanted if not self.is_available(i)]
        if "maxUnavailable" in self.rollout:
            limit = max(1, count(self.rollout["maxUnavailable"], len(self.wanted), math.floor))
            assert ordinal in down or len(down) < limit
        else:  # under Parallel, Kubernetes looks only at higher ordinals
            assert not [i for i in down if i > ordinal or not self.parallel]


_RUNS = int(os.environ.get("SIMULATION_RUNS", 60))
TestStatefulSets = StatefulSets.TestCase
TestStatefulSets.settings = settings(max_examples=_RUNS, stateful_step_count=40)
TestGatedStatefulSets = GatedStatefulSets.TestCase
TestGatedStatefulSets.settings = settings(max_examples=_RUNS // 2, stateful_step_count=40)
