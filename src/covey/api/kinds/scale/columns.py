"""The columns that `kubectl get` prints for the Scale kind."""

from covey.api.columns import AGE, NAME, plain

COLUMNS = [NAME, plain("Desired", "spec.replicas", 0), plain("Available", "status.replicas", 0), AGE]
