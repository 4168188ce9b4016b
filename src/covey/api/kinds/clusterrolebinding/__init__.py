"""The rules of the ClusterRoleBinding kind."""
