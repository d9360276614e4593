PYTHON ?= python3
BIN := .venv/bin

# pip compiles none of the test tools, so with this set each test would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test check benchmark validate

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable .
# On every core, where pip would use one. Like pip, it passes over files meant for a newer Python.
	$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib coread node pipelines || true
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

validate: .venv/.test-tools
	$(BIN)/python -m validation --write
