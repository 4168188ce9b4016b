"""The columns that `kubectl get` prints for the ConfigMap kind."""

from covey.api.columns import AGE, NAME, count_column

COLUMNS = [NAME, count_column("Data", "data", "binaryData"), AGE]
