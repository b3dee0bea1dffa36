"""Intervals, and the verdicts that follow from them."""
