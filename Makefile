PYTHON ?= python3
BIN := .venv/bin

# pip compiles nothing here, so with this set every start of Python would compile all its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test check benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable .
	touch $@

.venv/.test-tools: .venv/.installed scripts/install-test-tools.sh
	scripts/install-test-tools.sh
	touch $@

demo: install
	$(BIN)/coread demo

check: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test: check
	$(BIN)/pytest --numprocesses 3 --dist loadfile --durations 15

benchmark: .venv/.test-tools
	$(BIN)/python -m benchmarks --write
