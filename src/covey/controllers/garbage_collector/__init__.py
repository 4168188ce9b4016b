"""The garbage collector, which follows owner references."""
