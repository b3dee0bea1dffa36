"""Marks the checkout's root for pytest. The plugin loads through its entry point, not from here."""
