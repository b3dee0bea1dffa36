"""One file per finding of the two papers."""
