"""A user's own chat prompt, as a task."""
