"""Each type of data file, read into a Table."""
