"""The rules of the DisaggregatedSet kind, and the schema of its scaler."""
