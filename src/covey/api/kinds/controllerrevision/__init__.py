"""The rules of the ControllerRevision kind."""
