"""The columns that `kubectl get` prints for the ClusterRoleBinding kind."""

from covey.api.kinds.rolebinding import columns as role_binding

COLUMNS = role_binding.COLUMNS
