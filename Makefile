PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-windows test-arm test-oldest lint docs benchmark

demo: .venv/installed
	$(BIN)/python scripts/train.py model=mlp

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal -m slow

# Each builds an environment of its own, of up to 7 GB, and takes too long for .ci/run.
test-windows test-arm test-oldest: test-%: .venv/installed
	.ci/platforms/$*

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/sphinx-build -q -W --keep-going -c docs . outputs/site
	@echo "Open outputs/site/docs/index.html"

benchmark: .venv/installed
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[benchmark]"
	$(BIN)/python scripts/benchmark.py

# torch goes in first and alone, so that nothing else chooses its version.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt torch==2.13.0
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@
