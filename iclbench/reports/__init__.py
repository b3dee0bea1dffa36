"""Turns a run folder into pages, figures and tables. Nothing here knows the name of a finding."""
