"""What a run produces, and the folder that holds it."""
