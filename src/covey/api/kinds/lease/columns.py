"""The columns that `kubectl get` prints for the Lease kind."""

from covey.api.columns import AGE, NAME, plain

COLUMNS = [NAME, plain("Holder", "spec.holderIdentity"), AGE]
