"""Authentication, RBAC authorization and the cluster's credentials."""
