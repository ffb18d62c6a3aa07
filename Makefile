PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel bench

demo: .venv/with-examples
	$(BIN)/proctor run examples/support/suite.yaml

# The tests start hundreds of processes, so they must be allowed to cache bytecode.
test: .venv/with-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: .venv/with-dev
	rm -rf dist
	$(BIN)/python -m build --wheel

# Compiled first, as an installed copy would be.
bench: .venv/with-bench
	$(BIN)/python -m compileall -q src benchmarks
	set -e; for name in peers capture providers supervision features interfaces baseline long_traces long_recordings imports gate variants page push harnest pytest_plugin; do \
		$(BIN)/python benchmarks/$$name.py; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
