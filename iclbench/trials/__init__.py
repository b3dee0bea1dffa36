"""Tasks, the episodes drawn from them, and how trials are worded and answered."""
