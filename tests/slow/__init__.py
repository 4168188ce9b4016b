"""End-to-end tests that take too long for `make test`. `make test-slow` runs them."""
