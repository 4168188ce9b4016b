"""The rules of the RoleBinding kind."""
