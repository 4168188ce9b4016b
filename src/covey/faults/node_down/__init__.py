"""The `node-down` fault, which keeps a node NotReady and deletes its pods."""
