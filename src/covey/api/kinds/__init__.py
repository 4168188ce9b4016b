"""One folder for each kind that has rules of its own. `loader` says what a folder may hold."""
