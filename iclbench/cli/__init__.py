"""The `iclbench` command."""
