"""The columns that `kubectl get` prints for the ServiceAccount kind."""

from covey.api.columns import AGE, NAME, count_column

COLUMNS = [NAME, count_column("Secrets", "secrets"), AGE]
