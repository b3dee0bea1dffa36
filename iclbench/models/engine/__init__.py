"""Runs families of nearly identical sequences on a transformers model, computing what they share once."""
