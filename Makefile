# The version in .python-version if it is installed, as Ray needs it. With a later one, Ray's tests skip.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin

.PHONY: bench test lint perf

# make bench ARGS="-k adoption --icl-model=…"
bench: .venv/installed
	$(BIN)/pytest benchmarks -q -r N $(ARGS)

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses=8 --dist=loadfile $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p iclbench
	$(BIN)/lint-imports --no-cache --no-logo

# make perf ARGS="scoring patching"
perf: .venv/installed .venv-peers/installed
	$(BIN)/python perf/run.py $(ARGS)

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-peers/installed: perf/peers/requirements.txt .python-version
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
