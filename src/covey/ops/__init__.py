"""Operations on a running cluster, which the command line and `covey.Cluster` share."""
