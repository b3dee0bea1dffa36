"""The built-in tasks: prompts and word lists as data, and the little code that draws episodes."""
