"""The columns that `kubectl get` prints for the Lease kind."""

from covey.api.columns import AGE, NAME, field_column

COLUMNS = [NAME, field_column("Holder", "spec.holderIdentity"), AGE]
