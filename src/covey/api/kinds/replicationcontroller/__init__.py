"""The rules of the ReplicationController kind."""
