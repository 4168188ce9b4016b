"""The scheduler, which binds each pod to a node or says why none fits."""
