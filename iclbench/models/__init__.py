"""Models: a lazy handle, the requests it answers, and the backends behind it."""
