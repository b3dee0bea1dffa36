"""The options, and how they are read from a pytest configuration. Importing this loads nothing heavy."""
