"""Random histories of a LeaderWorkerSet whose user also edits, orphans and deletes what the set has made."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from covey.api import lws_labels
from covey.api.objects import (
    annotations_of,
    controller_of,
    is_controlled_by,
    is_terminating,
    labels_of,
    name_of,
    uid_of,
)
from covey.api.well_known import (
    LWS_GROUP_INDEX,
    LWS_NAME,
    LWS_WORKER_INDEX,
    POD_INDEX,
    POD_NAME,
    SUBDOMAIN,
)
from tests.controllers.common.sets.simulation import PICK, VERSIONS
from tests.controllers.leaderworkerset.test_simulation import (
    EDITED,
    RUNS,
    LeaderWorkerSets,
    View,
    is_leader,
    size_of,
)

RESTORED = (SUBDOMAIN, LWS_NAME, LWS_GROUP_INDEX, LWS_WORKER_INDEX, lws_labels.GROUP_KEY, POD_NAME, POD_INDEX)
VALUES = st.sampled_from(EDITED)
NUMBERS = st.sampled_from([*EDITED, "0", "1"])
SERVICE_EDITS = st.sampled_from(
    [
        {"selector": {"app": "other"}},
        {"selector": None},
        {"publishNotReadyAddresses": False},
        {"clusterIP": "10.96.0.9"},
    ]
)
NO_OWNER = {"metadata": {"ownerReferences": None}}

# An object that is both edited and orphaned is no longer known to be covey's, so orphaning waits for repairs.
once_repaired = precondition(lambda self: not self.lagging)


class MeddledLeaderWorkerSets(LeaderWorkerSets):
    def __init__(self):
        super().__init__()
        self.first_labels = {}  # by pod name

    def owned(self, kind, index):
        found = list(filter(controller_of, self.cluster.all(kind)))
        return [found[index % len(found)]] if found else []

    def orphan_dependents(self, owner):
        for obj in list(self.cluster.objects.values()):
            if is_controlled_by(obj, owner):
                self.cluster.patch(obj, NO_OWNER)

    @rule(index=PICK, label=st.sampled_from(RESTORED), value=VALUES)
    def a_user_relabels_a_pod(self, index, label, value):
        for pod in self.owned("Pod", index):
            self.cluster.patch(pod, {"metadata": {"labels": {label: value}}})

    @rule(index=PICK, value=VALUES)
    def a_user_changes_a_pods_revision(self, index, value):
        """On a leader that makes its group outdated, with a revision that does not exist."""
        for pod in self.owned("Pod", index):
            self.lost_a_revision |= is_leader(pod)
            self.cluster.patch(pod, {"metadata": {"labels": {lws_labels.REVISION: value}}})

    @rule(index=PICK, value=NUMBERS)
    def a_user_edits_a_pods_size(self, index, value):
        for pod in self.owned("Pod", index):
            self.cluster.patch(pod, {"metadata": {"annotations": {lws_labels.SIZE: value}}})

    @rule(index=PICK)
    def a_user_removes_the_mark_of_a_complete_group(self, index):
        for pod in self.owned("Pod", index):
            self.doomed.discard(uid_of(pod))
            self.cluster.patch(pod, {"metadata": {"annotations": {lws_labels.ASSEMBLED: None}}})

    @rule(index=PICK, spec=SERVICE_EDITS)
    def a_user_edits_a_service(self, index, spec):
        for service in self.owned("Service", index):
            self.cluster.patch(service, {"spec": spec})

    @rule(index=PICK)
    def a_user_deletes_a_revision(self, index):
        for revision in self.owned("ControllerRevision", index):
            self.lost_a_revision = True
            self.cluster.remove(revision)

    @rule(version=VERSIONS)
    def a_user_starts_a_rollout_and_deletes_the_older_revisions(self, version):
        older = self.cluster.all("ControllerRevision")
        self.change_template(version)
        self.lost_a_revision = True
        for revision in older:
            self.cluster.remove(revision)

    @rule(index=PICK, label=st.sampled_from([LWS_NAME, lws_labels.REVISION]), value=VALUES)
    def a_user_relabels_a_revision(self, index, label, value):
        for revision in self.owned("ControllerRevision", index):
            self.cluster.patch(revision, {"metadata": {"labels": {label: value}}})

    @rule(index=PICK, key=st.sampled_from([lws_labels.REACHED, lws_labels.ROLLING_OUT]), value=NUMBERS)
    def a_user_annotates_a_revision(self, index, key, value):
        for revision in self.owned("ControllerRevision", index):
            self.lost_a_revision = True  # or at least the rollout's position
            self.cluster.patch(revision, {"metadata": {"annotations": {key: value}}})

    @rule()
    def a_user_clears_the_status(self):
        self.cluster.patch(self.set, {"status": None})

    @once_repaired
    @rule(index=PICK, kind=st.sampled_from(["Pod", "Service", "ControllerRevision"]))
    def a_user_removes_an_owner(self, index, kind):
        """Only a live owner's: edits to what is about to be collected are not repaired."""
        live = [owner for owner in (self.set, *self.cluster.all("Pod")) if not is_terminating(owner)]
        for obj in self.owned(kind, index):
            if not any(is_controlled_by(obj, owner) for owner in live):
                continue
            if kind == "Pod" and not is_leader(obj):  # its group has lost it
                self.before_disruption(obj)
            self.cluster.patch(obj, NO_OWNER)

    @once_repaired
    @rule(index=st.integers(0, 4))
    def a_user_deletes_a_leader_and_orphans_the_rest(self, index):
        leader = self.cluster.objects.get(("Pod", f"x-{index}"))
        if leader and not is_terminating(leader):
            self.before_disruption(leader)
            self.orphan_dependents(leader)
            self.cluster.remove(leader)

    @once_repaired
    @rule()
    def a_user_recreates_the_set_and_keeps_its_pods(self):
        old = self.set
        self.orphan_dependents(old)
        self.cluster.remove(old)
        self.cluster.create({field: value for field, value in old.items() if field != "status"})

    def check_write(self, verb, obj):
        if verb == "create" and obj["kind"] == "Pod":
            self.first_labels[name_of(obj)] = {label: labels_of(obj)[label] for label in RESTORED}
        super().check_write(verb, obj)

    def check_at_rest(self):
        super().check_at_rest()
        view = View(self.cluster.objects, self.recreates)
        for index in range(10):
            if (leader := view.leader(index)) and not is_terminating(leader):
                assert is_controlled_by(leader, self.set)
                assert annotations_of(leader).get(lws_labels.SIZE) == str(size_of(leader))
                for pod in view.members(index):
                    assert (
                        is_terminating(pod)
                        or self.first_labels[name_of(pod)].items() <= labels_of(pod).items()
                    )


TestMeddledLeaderWorkerSets = MeddledLeaderWorkerSets.TestCase
TestMeddledLeaderWorkerSets.settings = settings(max_examples=RUNS, stateful_step_count=40)
