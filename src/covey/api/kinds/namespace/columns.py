"""The columns that `kubectl get` prints for the Namespace kind."""

from covey.api.columns import AGE, NAME, plain

COLUMNS = [NAME, plain("Status", "status.phase"), AGE]
