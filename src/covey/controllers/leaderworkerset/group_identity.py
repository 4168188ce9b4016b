"""The names, addresses and labels within one group."""

from dataclasses import dataclass, replace
from hashlib import sha1

from covey.api import lws_labels
from covey.api.objects import Obj, labels_of, namespace_of
from covey.api.resources import CONTROLLER_REVISIONS
from covey.api.well_known import LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX, SUBDOMAIN
from covey.controllers.common.controller_ref import is_orphan
from covey.controllers.common.sets.sync import SetView
from covey.controllers.common.sets.volume_claims import ClaimTemplates
from covey.controllers.leaderworkerset.spec import LeaderWorkerSet
from covey.controllers.leaderworkerset.template import Template


@dataclass(frozen=True, slots=True)
class GroupIdentity:
    """Everything needed to build one group's pods at one revision. The leader's worker index is 0."""

    namespace: str
    set_name: str
    index: int
    revision: str
    template: Template
    storage: ClaimTemplates

    def pod_name(self, worker_index: int) -> str:
        leader = f"{self.set_name}-{self.index}"
        return f"{leader}-{worker_index}" if worker_index else leader

    def subdomain(self, worker_index: int) -> str:
        return self.pod_name(0) if self.template.in_group_subdomain(worker_index) else self.set_name

    def host(self, worker_index: int) -> str:
        return f"{self.pod_name(worker_index)}.{self.subdomain(worker_index)}"

    def group_labels(self) -> dict[str, str]:
        return group_labels(self.namespace, self.set_name, self.index)

    def is_orphaned_worker(self, pod: Obj) -> bool:
        """Whether covey made the pod for this group, and it has since lost its owner."""
        labels = labels_of(pod)
        return is_orphan(pod) and SUBDOMAIN in labels and self.group_labels().items() <= labels.items()

    def claim_labels(self, worker_index: int) -> dict[str, str]:
        return self.group_labels() if worker_index else {LWS_NAME: self.set_name, LWS_WORKER_INDEX: "0"}


def group_labels(namespace: str, set_name: str, index: int) -> dict[str, str]:
    key = unique_key(namespace, f"{set_name}-{index}")
    return {LWS_NAME: set_name, LWS_GROUP_INDEX: str(index), lws_labels.GROUP_KEY: key}


def unique_key(scope: str, name: str) -> str:
    return sha1(f"{scope}/{name}".encode(), usedforsecurity=False).hexdigest()


def template_at(view: SetView[LeaderWorkerSet], revision: str) -> Template | None:
    """Returns the template of a revision, or None if the ControllerRevision has been deleted."""
    if revision == view.spec.revision:
        return view.spec.template
    stored = view.lister.get(CONTROLLER_REVISIONS, f"{view.spec.name}-{revision}")
    return Template.read(stored["data"]) if stored else None


def identity_of(
    view: SetView[LeaderWorkerSet], index: int, revision: str, template: Template
) -> GroupIdentity:
    storage = replace(view.spec.storage, templates=template.claims)  # retention follows the latest spec
    return GroupIdentity(namespace_of(view.obj), view.spec.name, index, revision, template, storage)
