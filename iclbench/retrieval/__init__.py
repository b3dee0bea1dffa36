"""Examples that are retrieved for each query from a pool of labelled rows. `pool.py` is the place to start."""
