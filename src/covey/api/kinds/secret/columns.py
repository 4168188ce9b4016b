"""The columns that `kubectl get` prints for the Secret kind."""

from covey.api.columns import AGE, NAME, count_column, plain

COLUMNS = [NAME, plain("Type", "type"), count_column("Data", "data"), AGE]
