"""Watches DaemonSets, their pods and revisions, and the nodes, and runs the planner."""

from covey.api.objects import Key, Obj, controller_of, key_of, labels_of, namespace_of
from covey.api.resources import CONTROLLER_REVISIONS, DAEMON_SETS, NODES, PODS
from covey.api.taints import taints_of
from covey.controllers.common.controller_ref import selector_of
from covey.controllers.common.owner_controller import OwnerController
from covey.controllers.daemonset.planner import plan_daemon_set
from covey.reconcile.actions import Plan
from covey.reconcile.context import Context


class DaemonSetController(OwnerController):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "daemonset-controller", DAEMON_SETS, PODS, self._plan_daemon_set)
        self._nodes = context.informers.of(NODES)
        self._revisions = context.informers.of(CONTROLLER_REVISIONS)
        self._nodes.on_change(self._on_node)
        self._revisions.on_change(self._on_revision)

    def _on_node(self, old: Obj | None, new: Obj | None) -> None:
        if not (old and new and (labels_of(old), taints_of(old)) == (labels_of(new), taints_of(new))):
            for daemon_set in self.owners.all():
                self.enqueue(key_of(daemon_set))

    def _on_revision(self, old: Obj | None, new: Obj | None) -> None:
        if (
            (revision := new or old)
            and (owner := controller_of(revision))
            and owner["kind"] == DAEMON_SETS.kind
        ):
            self.enqueue(Key(namespace_of(revision), owner["name"]))

    def _plan_daemon_set(self, daemon_set: Obj, pods: list[Obj], now: float) -> Plan:
        revisions = self._revisions.select(namespace_of(daemon_set), selector_of(daemon_set))
        return plan_daemon_set(daemon_set, pods, list(self._nodes.all()), revisions, now)
