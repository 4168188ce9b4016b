"""A Job runs pods until enough of them succeed."""
