"""The columns that `kubectl get` prints for the RuntimeClass kind."""

from covey.api.columns import AGE, NAME, plain

COLUMNS = [NAME, plain("Handler", "handler"), AGE]
