"""What controllers are built from: informers, a work queue, an event recorder and the reconcile loop."""
