"""Findings, the claims about them, and the session that decides those. Nothing here knows of pytest."""
