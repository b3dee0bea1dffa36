"""The pytest plugin. `hooks` is all that loads in a run that uses no iclbench fixture."""
