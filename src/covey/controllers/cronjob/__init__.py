"""Creates Jobs on a schedule."""
