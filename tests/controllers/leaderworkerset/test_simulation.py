"""Random histories of a LeaderWorkerSet."""

import math
import os

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from covey.api import lws_labels
from covey.api.objects import (
    annotations_of,
    controller_of,
    dig,
    has_condition,
    is_terminating,
    labels_of,
    name_of,
    uid_of,
)
from covey.controllers.leaderworkerset.controller import LeaderWorkerSetController
from tests.controllers.common.sets.simulation import (
    BURSTS,
    PICK,
    RETENTION,
    VERSIONS,
    Simulation,
    burst_allows,
    can_run,
    count,
    is_available,
    version_of,
)
from tests.support.set_manifests import CLAIM, lws, template

POLICIES = st.sampled_from(["Shared", "UniquePerReplica", "LeadersSharedWorkersDedicated"])
ROLLOUTS = st.builds(
    lambda limits, partition: {"maxUnavailable": limits[0], "maxSurge": limits[1], "partition": partition},
    st.sampled_from([(1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (2, 2), ("50%", "30%")]),
    st.sampled_from([0, 0, 0, 1, 3]),
)
#: What a user may put in a label, or None to remove it.
EDITED = (None, "other", "7")
RUNS = int(os.environ.get("SIMULATION_RUNS", 60))


# Users edit labels and annotations, so these read what cannot change: a pod's name and its spec.
def group_index_of(pod):
    return int(name_of(pod).split("-")[1])


def is_leader(pod):
    return name_of(pod).count("-") == 1


def revision_of(leader):
    return labels_of(leader).get(lws_labels.REVISION)


def size_of(pod):
    return next(int(v["value"]) for v in pod["spec"]["containers"][0]["env"] if v["name"] == "LWS_GROUP_SIZE")


def leader_uid_of(pod):
    """The UID of the pod's leader, or None for an orphaned worker."""
    return uid_of(pod) if is_leader(pod) else dig(controller_of(pod), "uid")


class LeaderWorkerSets(Simulation):
    kind = "LeaderWorkerSet"
    controllers = (LeaderWorkerSetController,)

    def __init__(self):
        super().__init__()
        self.disrupted = set()  # UIDs of the leaders of groups in which something failed
        self.doomed = set()  # those whose group was complete by then, and so must be recreated
        self.last_leaders = {}  # by group index
        self.lost_a_revision = False

    @initialize(data=st.data(), replicas=st.integers(1, 4), size=st.integers(1, 3), warm=st.booleans())
    def create(self, data, replicas, size, warm):
        restart = data.draw(st.sampled_from(["RecreateGroupOnPodRestart", "RecreateGroupAfterStart", "None"]))
        manifest = lws(
            replicas=replicas,
            size=size,
            burst=data.draw(BURSTS),
            policy=data.draw(POLICIES),
            rollout=data.draw(ROLLOUTS),
            spec={"startupPolicy": data.draw(st.sampled_from(["LeaderCreated", "LeaderReady"]))},
            restartPolicy=restart,
            volumeClaimTemplates=[CLAIM] * data.draw(st.booleans()),
            persistentVolumeClaimRetentionPolicy=data.draw(RETENTION),
        )
        self.recreates = restart != "None"
        self.cluster.create(manifest)
        self.everything_advances(8 * warm)

    @rule(version=VERSIONS)
    def change_template(self, version):
        self.change(leaderWorkerTemplate={"workerTemplate": template(version)})

    @rule(size=st.integers(1, 3))
    def resize(self, size):
        self.change(leaderWorkerTemplate={"size": size})

    @rule(policy=POLICIES)
    def change_policy(self, policy):
        self.change(networkConfig={"subdomainPolicy": policy})

    @rule(rollout=ROLLOUTS)
    def change_rollout(self, rollout):
        self.change(rolloutStrategy={"rollingUpdateConfiguration": rollout})

    @rule(index=PICK)
    def a_service_is_deleted(self, index):
        if services := self.cluster.all("Service"):
            self.cluster.remove(services[index % len(services)])

    def before_disruption(self, pod):
        self.disrupted.add(leader_uid_of(pod))
        leader = self.cluster.objects.get(("Pod", f"x-{group_index_of(pod)}"))
        if leader and uid_of(leader) == leader_uid_of(pod) and lws_labels.ASSEMBLED in annotations_of(leader):
            self.doomed.add(leader_uid_of(pod))

    def check_write(self, verb, pod):
        assert verb != "force"
        if pod["kind"] != "Pod" or is_terminating(pod):
            return
        view, index = View(self.observed, self.recreates), group_index_of(pod)
        leads = is_leader(pod)
        if verb == "create" and leads:
            assert not View(self.cluster.objects, self.recreates).pods(index), "two lives of a group overlap"
            assert index < view.replicas + view.max_surge
            self.check_revision(view, index, pod)
            assert index >= view.replicas or view.may_start(index)
        elif verb == "create":
            assert leader_uid_of(pod) not in self.doomed, "part of a group was replaced"
            assert view.spec["startupPolicy"] != "LeaderReady" or has_condition(view.leader(index), "Ready")
            for label in ("version", lws_labels.REVISION):
                assert labels_of(pod)[label] == labels_of(view.leader(index))[label]
        elif verb == "delete":
            self.check_delete(view, index, pod)

    def check_delete(self, view, index, pod):
        """The first deletion in a healthy group stops that group."""
        leader = view.leader(index)
        if leader is None or is_terminating(leader) or leader_uid_of(pod) != uid_of(leader):
            return
        if uid_of(leader) not in self.disrupted:
            view.check_stop(index)
            self.disrupted.add(uid_of(leader))
        if uid_of(pod) == uid_of(leader) and not self.lagging:
            for worker in View(self.cluster.objects, self.recreates).members(index)[1:]:
                in_group_service = worker["spec"]["subdomain"] == name_of(leader)
                assert is_terminating(worker) or not in_group_service, "its Service could go before it stops"

    def check_revision(self, view, index, leader):
        before, self.last_leaders[index] = self.last_leaders.get(index), leader
        if index >= view.partition and view.is_outdated(leader) and not self.lost_a_revision:
            assert index < view.replicas
            assert before is None or view.is_outdated(before), "an updated group fell back"

    def check_at_rest(self):
        view = View(self.cluster.objects, self.recreates)
        for index in range(10):
            leader = view.leader(index)
            for pod in view.members(index) if leader and not is_terminating(leader) else ():
                service = self.cluster.objects.get(("Service", pod["spec"]["subdomain"]))
                assert service, f"{name_of(pod)} has no name"
                assert service["spec"]["selector"].items() <= labels_of(pod).items()
                assert service["spec"]["publishNotReadyAddresses"]
                assert service["spec"]["clusterIP"] == "None"
                claim = self.cluster.objects.get(("PersistentVolumeClaim", f"data-{name_of(pod)}"))
                if claim and index < view.replicas and not view.is_outdated(leader):
                    assert dig(controller_of(claim), "kind") != "Pod", "a restart would lose a claim"
            if index < view.replicas and not any(f"x-{index}" in name for _, name in self.cluster.objects):
                assert not view.may_start(index), f"group {index} is overdue"
        self.check_not_stalled(view)

    def check_not_stalled(self, view):
        """With every group available and nothing left over, a rollout has nothing to wait for."""
        indexes = {*range(view.replicas), *map(group_index_of, self.cluster.all("Pod"))}
        live = {uid_of(obj) for obj in self.cluster.objects.values()}
        owners = (
            dig(controller_of(obj), "uid") for obj in self.cluster.objects.values() if obj is not self.set
        )
        if all(map(view.is_available, indexes)) and live >= set(filter(None, owners)):
            due = (view.leader(index) for index in range(view.partition, view.replicas))
            assert not any(map(view.is_outdated, due)), "the rollout has stalled"

    def check_converged(self):
        view = View(self.cluster.objects, self.recreates)
        for obj in (*self.cluster.all("Pod"), *self.cluster.all("Service")):
            if not controller_of(obj):  # the user's to delete, unless its group is wanted
                assert int(name_of(obj).split("-")[1]) >= view.replicas
                self.cluster.remove(obj)
        assert not has_condition(self.set, "NameConflict")
        leaders = [leader for index in range(10) if (leader := view.leader(index))]
        assert all(map(view.is_available, range(view.replicas)))
        assert not any(view.is_outdated(view.leader(index)) for index in range(view.partition, view.replicas))
        assert len(leaders) == view.replicas or (
            view.partition and len(leaders) <= view.replicas + view.max_surge
        )
        assert {leader_uid_of(pod) for pod in self.cluster.all("Pod")} == set(map(uid_of, leaders))
        assert not self.doomed & set(map(uid_of, leaders)), "a group outlived the loss of one of its pods"
        assert self.names("Service") - {"x"} == {p["spec"]["subdomain"] for p in self.cluster.all("Pod")} - {
            "x"
        }
        assert view.partition or len(self.names("ControllerRevision")) == 1
        assert has_condition(self.set, "Available")
        assert self.set["status"].get("readyReplicas", 0) == len(leaders)


class View:
    def __init__(self, objects, recreates):
        self.objects, self.recreates = objects, recreates
        self.set = objects["LeaderWorkerSet", "x"]
        self.spec = self.set["spec"]
        self.replicas = self.spec["replicas"]
        rollout = self.spec["rolloutStrategy"]["rollingUpdateConfiguration"]
        self.partition = rollout["partition"]
        self.max_surge = count(rollout["maxSurge"], self.replicas, math.ceil)
        self.max_unavailable = count(rollout["maxUnavailable"], self.replicas, math.floor)

    def leader(self, index):
        """An orphan that is terminating cannot be adopted, so it is only in the way."""
        pod = self.objects.get(("Pod", f"x-{index}"))
        return pod if pod and (controller_of(pod) or not is_terminating(pod)) else None

    def pods(self, index):
        pods = (obj for (kind, _), obj in self.objects.items() if kind == "Pod")
        return [pod for pod in pods if group_index_of(pod) == index]

    def members(self, index):
        leader = self.leader(index)
        members = (pod for pod in self.pods(index) if leader and leader_uid_of(pod) == uid_of(leader))
        return sorted(members, key=name_of)

    def is_available(self, index):
        pods = self.members(index)
        if not pods or len(pods) < size_of(pods[0]):
            return False
        if not all(is_available(pod, math.inf) for pod in pods):
            return False
        return not self.has_crashed(index)

    def has_crashed(self, index):
        statuses = (
            s for pod in self.members(index) for s in dig(pod, "status", "containerStatuses", default=())
        )
        return self.recreates and any(status["restartCount"] for status in statuses)

    def can_run(self, index):
        return all(map(can_run, self.members(index))) and not self.has_crashed(index)

    def is_outdated(self, leader):
        if leader is None:
            return False
        if revision_of(leader) in EDITED:
            return True
        group, annotations = self.spec["leaderWorkerTemplate"], annotations_of(leader)
        built = (
            version_of(leader),
            size_of(leader),
            annotations.get(lws_labels.SUBDOMAIN_POLICY, "Shared"),
        )
        return built != (
            version_of(group["workerTemplate"]),
            group["size"],
            self.spec["networkConfig"]["subdomainPolicy"],
        )

    def may_start(self, index):
        lower = [i for i in range(index) if i < self.partition or not self.is_outdated(self.leader(i))]
        states = [(self.is_available(i), self.can_run(i)) for i in lower]
        return burst_allows(self.set, "all", states)

    def check_stop(self, index):
        """Nothing in this group has failed, so only scaling or a rollout may stop it."""
        leader = self.leader(index)
        is_whole = len(self.members(index)) == size_of(leader)
        if not is_whole and ("ControllerRevision", f"x-{revision_of(leader)}") not in self.objects:
            return  # a stale read began it from a revision that had been deleted, so it cannot be finished
        if index < self.replicas:
            assert index >= self.partition
            assert self.is_outdated(self.leader(index)), "a healthy group was restarted"
        rolling = any(self.is_outdated(self.leader(i)) for i in range(self.replicas))
        if (
            rolling
            and index < self.replicas + min(self.max_surge, self.replicas)
            and self.is_available(index)
        ):
            assert sum(map(self.is_available, range(10))) > self.replicas - self.max_unavailable


TestLeaderWorkerSets = LeaderWorkerSets.TestCase
TestLeaderWorkerSets.settings = settings(max_examples=RUNS, stateful_step_count=40)
