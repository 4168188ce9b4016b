"""The columns that `kubectl get` prints for the Secret kind."""

from covey.api.columns import AGE, NAME, count_column, field_column

COLUMNS = [NAME, field_column("Type", "type"), count_column("Data", "data"), AGE]
