"""Volumes and classes that covey and kube-apiserver both accept or refuse. tests/upstream runs them on the latter."""
# ruff: noqa: E501 (a row a line)

import pytest

from tests.api.validation import cases

_PV, _CLASS = "PersistentVolume", "StorageClass"
_LEAST = {
    _PV: "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}",
    _CLASS: "provisioner: a.test/b",
}
_AFFINITY = "spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: a, operator: %s}]}]"

# fmt: off
REFUSED = [
    (_PV, "spec.accessModes: null", "spec.accessModes: Required value"),
    (_PV, "spec.accessModes: [Any]", 'spec.accessModes: Unsupported value: "Any": supported values: "ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"'),
    (_PV, "spec.accessModes: [ReadWriteOncePod, ReadWriteOnce]", "spec.accessModes: Forbidden: may not use ReadWriteOncePod with other access modes"),
    (_PV, "spec.capacity: null", "spec.capacity: Required value"),
    (_PV, "spec.capacity.cpu: '1'", "spec.capacity: Unsupported value: "),
    (_PV, "spec.capacity.storage: '0'", 'spec.capacity[storage]: Invalid value: "0": must be greater than zero'),
    (_PV, "spec.persistentVolumeReclaimPolicy: Keep", 'spec.persistentVolumeReclaimPolicy: Unsupported value: "Keep": supported values: "Delete", "Recycle", "Retain"'),
    (_PV, "spec.hostPath: null", "spec: Required value: must specify a volume type"),
    (_PV, "spec.nfs: {server: a, path: /a}", "spec.nfs: Forbidden: may not specify more than 1 volume type"),
    (_PV, "spec.hostPath.path: /a/../b", "spec.hostPath.path: Invalid value: \"/a/../b\": must not contain '..'"),
    (_PV, "spec.hostPath.type: Folder", 'spec.hostPath.type: Unsupported value: "Folder"'),
    (_PV, "spec.hostPath: null, spec.local: {path: /a}", "spec.nodeAffinity: Required value: Local volume requires node affinity"),
    (_PV, "spec.hostPath: null, spec.csi: {driver: a.test}", "spec.csi.volumeHandle: Required value"),
    (_PV, "spec.nodeAffinity: {}", "spec.nodeAffinity.required: Required value: must specify required node constraints"),
    (_PV, "spec.nodeAffinity.required.nodeSelectorTerms: []", "spec.nodeAffinity.required.nodeSelectorTerms: Required value: must have at least one node selector term"),
    (_PV, _AFFINITY % "Is", 'nodeSelectorTerms[0].matchExpressions[0].operator: Invalid value: "Is": not a valid selector operator'),
    (_PV, "spec.storageClassName: A", 'spec.storageClassName: Invalid value: "A": a lowercase RFC 1123 subdomain'),
    (_PV, "spec.volumeMode: Raw", 'spec.volumeMode: Unsupported value: "Raw": supported values: "Block", "Filesystem"'),
    (_CLASS, "provisioner: ''", "provisioner: Required value"),
    (_CLASS, "provisioner: 'a b'", 'provisioner: Invalid value: "a b": name part must'),
    (_CLASS, "reclaimPolicy: Recycle", 'reclaimPolicy: Unsupported value: "Recycle": supported values: "Delete", "Retain"'),
    (_CLASS, "volumeBindingMode: Late", 'volumeBindingMode: Unsupported value: "Late": supported values: "Immediate", "WaitForFirstConsumer"'),
    (_CLASS, "allowedTopologies: [{matchLabelExpressions: [{key: a, values: []}]}]", "allowedTopologies[0].matchLabelExpressions[0].values: Required value"),
]
UPDATES = [
    (_PV, "", "spec.capacity.storage: 2Gi, spec.persistentVolumeReclaimPolicy: Delete", None),
    (_PV, "", _AFFINITY % "Exists", None),
    (_PV, _AFFINITY % "Exists", _AFFINITY % "DoesNotExist", "field is immutable"),
    (_PV, "", "spec.hostPath.path: /b", "spec.persistentvolumesource: Forbidden: spec.persistentvolumesource is immutable after creation"),
    (_PV, "", "spec.volumeMode: Block", 'volumeMode: Invalid value: "Block": field is immutable'),
    (_CLASS, "", "allowVolumeExpansion: true", None),
    (_CLASS, "", "parameters: {a: b}", "parameters: Forbidden: updates to parameters are forbidden."),
    (_CLASS, "", "provisioner: a.test/c", "provisioner: Forbidden: updates to provisioner are forbidden."),
    (_CLASS, "", "reclaimPolicy: Retain", "reclaimPolicy: Forbidden: updates to reclaimPolicy are forbidden."),
    (_CLASS, "", "volumeBindingMode: WaitForFirstConsumer", 'volumeBindingMode: Invalid value: "WaitForFirstConsumer": field is immutable'),
]
# fmt: on


def _least(kind, changes):
    replaced = changes.startswith("provisioner:")
    return changes if replaced else f"{_LEAST[kind]}, {changes}"


class SharedStorageTests:
    """Needs a fixture `client`."""

    @pytest.mark.parametrize(("kind", "changes", "message"), REFUSED, ids=cases.short)
    async def test_refused(self, client, kind, changes, message):
        await cases.SharedValidationTests().test_refused(client, kind, _least(kind, changes), message)

    @pytest.mark.parametrize(("kind", "at_first", "changes", "message"), UPDATES, ids=cases.short)
    async def test_update(self, client, kind, at_first, changes, message):
        await cases.SharedValidationTests().test_update(
            client, kind, _least(kind, at_first), changes, message
        )
