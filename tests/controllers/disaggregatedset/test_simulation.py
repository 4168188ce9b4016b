"""The planner, under a user who keeps changing the spec and a controller that may die after any write."""

import random
from itertools import count

from covey.api.kinds.disaggregatedset.roles import REVISION, ROLE, revision_of
from covey.api.objects import dig, has_condition, labels_of, name_of
from covey.api.resources import LEADER_WORKER_SETS
from covey.controllers.common.sets.lister import StaticLister
from covey.controllers.disaggregatedset.planner import plan_disaggregated_set
from covey.controllers.disaggregatedset.spec import DisaggregatedSet, View, budget_of, replicas_of
from covey.reconcile.actions import Create, Delete, Patch, RecordEvent, Update, flatten

ROLES = "abc"
#: The roles whose groups never turn ready, by version.
BROKEN = {"1": "", "2": "", "3": "", "dead": ROLES, "lame": "b"}


class Simulation:
    def __init__(self, seed):
        self.rng, self.clock, self.objects, self.story = random.Random(seed), count(), {}, [f"seed {seed}"]
        metadata = {"name": "d", "namespace": "default", "uid": "d", "generation": 0}
        self.obj = {"apiVersion": "v1", "kind": "DisaggregatedSet", "metadata": metadata}
        self.roles = ROLES[: self.rng.randint(2, 3)]
        self.replicas = {role: self.rng.randint(1, 6) for role in self.roles}
        self.limits = {
            role: self.rng.choice([(1, 0), (1, 0), (2, 0), (1, 1), (0, 1), (0, 2)]) for role in ROLES
        }
        #: What each role had when the set was last at rest, or the least that was asked for since.
        self.had = {}
        self.apply("1")

    def apply(self, version):
        self.version, roles = version, {}
        for name, replicas in self.replicas.items():
            surge, unavailable = self.limits[name]
            # A single group with no surge may stop a rollout, which has a test of its own.
            limits = {"maxSurge": surge or int(replicas == 1), "maxUnavailable": unavailable}
            spec = {
                "replicas": replicas,
                "rolloutStrategy": {"rollingUpdateConfiguration": limits},
                "leaderWorkerTemplate": {"workerTemplate": {"metadata": {"labels": {"version": version}}}},
            }
            roles[name] = {"name": name, "spec": spec}
            self.had[name] = min(self.had.get(name, 0), replicas)
        self.obj["spec"] = {"roles": [*roles.values()]}
        self.obj["metadata"]["generation"] += 1
        self.spec = DisaggregatedSet("d", revision_of(self.obj["spec"]), 1, roles, "")
        self.story.append(f"apply {version} {self.replicas} {self.limits}")

    def sets(self, role=None):
        found = (each for each in self.objects.values() if each["kind"] == LEADER_WORKER_SETS.kind)
        return [lws for lws in found if role in (None, labels_of(lws)[ROLE])]

    def start_groups(self, chance):
        for lws in self.sets():
            if self.rng.random() < chance:
                replicas = replicas_of(lws)
                ready = 0 if labels_of(lws)[ROLE] in BROKEN[version_of(lws)] else replicas
                lws["status"] = {
                    "observedGeneration": lws["metadata"]["generation"],
                    "replicas": replicas,
                    "updatedReplicas": replicas,
                    "readyReplicas": ready,
                }

    def reconcile(self, cut_short=False):
        """Returns whether the plan had a write. Only the steps of an InOrder keep their order."""
        plan = plan_disaggregated_set(View(self.obj, self.spec, StaticLister(self.objects.values())), 0)
        actions = self.rng.sample(plan.actions, len(plan.actions))
        writes = [each for each in flatten(actions) if not isinstance(each, RecordEvent)]
        for action in writes[: self.rng.randint(0, len(writes))] if cut_short else writes:
            self.write(action)
        return bool(writes)

    def write(self, action):
        match action:
            case Create(_, obj):
                assert name_of(obj) not in self.objects, self.story
                now = f"{next(self.clock) // 8:09}"  # some revisions are made in the same second
                obj["metadata"].update(uid=name_of(obj), generation=1, creationTimestamp=now)
                self.objects[name_of(obj)] = obj
            case Delete(_, obj):
                assert not dig(self.objects.pop(name_of(obj)), "spec", "replicas"), self.story
            case Update(_, obj):
                self.obj["status"] = obj["status"]
            case Patch(_, key, {"spec": {"replicas": replicas}}):
                self.scale(self.objects[key.name], replicas)
            case Patch(_, key, patch):
                metadata = self.objects[key.name]["metadata"]
                merged = metadata.get("annotations", {}) | patch["metadata"]["annotations"]
                metadata["annotations"] = {name: value for name, value in merged.items() if value}

    def scale(self, lws, replicas):
        role, before, serving = labels_of(lws)[ROLE], replicas_of(lws), self.serving()
        self.story.append(f"{version_of(lws)}{role} {before}>{replicas} of {ready_of(lws)} ready")
        lws["spec"]["replicas"] = replicas
        lws["metadata"]["generation"] += 1
        lws.setdefault("status", {})["readyReplicas"] = min(ready_of(lws), replicas)
        budget = budget_of(self.spec.roles[role], self.replicas[role])
        if replicas > before:
            assert sum(map(replicas_of, self.sets(role))) <= budget.target + budget.surge, self.story
        for name, groups in self.serving().items():
            assert groups >= min(serving[name], self.had[name] - self.limits[name][1]), self.story

    def revisions(self):
        found = {}
        for lws in self.sets():
            found.setdefault(labels_of(lws)[REVISION], {})[labels_of(lws)[ROLE]] = lws
        return found.values()

    def serving(self):
        """Each role's ready groups, in the revisions that have all of their roles."""
        whole = [
            s for s in self.revisions() if len(s) == len(self.roles) and all(map(replicas_of, s.values()))
        ]
        return {role: sum(ready_of(sets[role]) for sets in whole) for role in self.roles}

    def rest(self, chance):
        """Reconciles until nothing is written."""
        for _ in range(200):
            self.start_groups(chance)
            if not self.reconcile():
                break
        else:
            raise AssertionError(self.story)
        for sets in self.revisions():
            assert sum(replicas_of(lws) > 0 for lws in sets.values()) in (0, len(self.roles)), self.story

    def converge(self):
        self.rest(chance=1)
        assert has_condition(self.obj, "Available"), self.story
        names = {f"d-0-{self.spec.revision}-{role}{end}" for role in self.roles for end in ("", "-prv")}
        assert self.objects.keys() == names, self.story
        self.had = dict(self.replicas)


def version_of(lws):
    return labels_of(lws["spec"]["leaderWorkerTemplate"]["workerTemplate"])["version"]


def ready_of(lws):
    return dig(lws, "status", "readyReplicas", default=0)


def simulate(seed):
    simulation = Simulation(seed)
    rng = simulation.rng
    simulation.converge()
    for _ in range(2):
        for _ in range(rng.randint(1, 5)):
            if rng.random() < 0.3:
                simulation.replicas[rng.choice(simulation.roles)] = rng.randint(1, 6)
            simulation.apply(rng.choice([*BROKEN, simulation.version]))
            for _ in range(rng.randint(1, 9)):
                simulation.start_groups(chance=0.7)
                simulation.reconcile(cut_short=rng.random() < 0.3)
            if rng.random() < 0.3:
                simulation.rest(chance=0)
        simulation.apply(rng.choice("123"))
        simulation.converge()


def test_the_three_rules_hold_at_every_write_and_a_working_revision_always_arrives():
    for seed in (*range(60), 158, 282, 304, 445, 732, 872, 1349, 1581):  # the later ones each found a fault
        simulate(seed)
