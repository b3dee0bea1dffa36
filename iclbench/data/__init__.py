"""Tasks made from users' own files."""
