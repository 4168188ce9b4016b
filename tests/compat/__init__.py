"""What a release promises: programs written against it run unchanged, and what it stored opens whole."""
