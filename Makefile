PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := compiler runtime frontends tools

.PHONY: demo test test-slow test-gpu fuzz lint typecheck pytest bench clean

demo: $(VENV)/.run-installed
	$(BIN)/gradloom run examples/fashion_mnist/train.py

test: lint typecheck pytest

lint: $(VENV)/.dev-installed build/typecheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typecheck && $(abspath $(BIN))/lint-imports --no-cache --no-logo ../../.importlinter

typecheck: $(VENV)/.dev-installed build/typecheck
	cd build/typecheck && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --strict -p gradloom

# mypy and import-linter want the folders under their installed name.
build/typecheck:
	mkdir -p $@/gradloom
	touch $@/gradloom/__init__.py
	$(foreach p,$(PACKAGES),ln -sfn ../../../$(p) $@/gradloom/$(p);)

# Hundreds of tests start Python, which may have been told to keep no bytecode of its own.
pytest: $(VENV)/.dev-installed
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m 'not slow'

test-slow: $(VENV)/.dev-installed
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m slow

# The tests that otherwise go through the emulator, and every conformance case, on a real GPU.
test-gpu: $(VENV)/.dev-installed
	$(BIN)/python -m pip install -q -e '.[cuda]'
	$(BIN)/python -m gradloom.tools.commands.self_test cuda
	TEST_ON_GPU=1 $(BIN)/pytest -q -n 4 --gpu-tests

# About two hours of processor time. `make test` runs a little of each.
fuzz: $(VENV)/.dev-installed
	$(BIN)/python tests/fuzz/graphs.py
	$(BIN)/python tests/fuzz/graphs.py --symbolic
	$(BIN)/python tests/fuzz/parsers.py
	$(BIN)/python tests/fuzz/programs.py

bench: $(VENV)/.run-installed
	$(BIN)/python benchmarks/compare --with '$(abspath $(BIN))/gradloom run' $(BENCH)

clean:
	rm -rf build dist $(VENV) *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[mpich]'
	touch $@

$(VENV)/.dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev,mpich]'
	touch $@ $(VENV)/.run-installed
