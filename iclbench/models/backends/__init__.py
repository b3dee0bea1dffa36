"""One file per backend, registered under the `iclbench.backends` entry point."""
