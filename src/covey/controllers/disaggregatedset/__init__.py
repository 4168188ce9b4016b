"""Runs DisaggregatedSets: several LeaderWorkerSets that roll out together."""
